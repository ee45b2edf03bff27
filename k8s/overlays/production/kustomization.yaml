# Every component. Copy this directory, remove what you do not need, and set your own values.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../gateway]
components:
  - ../../components/jobs
  - ../../triton
  - ../../components/ingress
  - ../../components/monitoring
images:
  - { name: rigatino, newName: registry.example.com/rigatino, newTag: latest }
  - { name: rigatino-models, newName: registry.example.com/rigatino, newTag: latest }
patches:
  - target: { kind: Gateway, name: rigatino }
    patch: |
      - { op: replace, path: /spec/gatewayClassName, value: eg }
      - { op: replace, path: /spec/listeners/0/hostname, value: rigatino.example.com }
  - target: { group: monitoring.coreos.com }
    patch: |
      - { op: replace, path: /metadata/labels/release, value: kube-prometheus-stack }
