apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: rigatino
resources: [triton.yaml]
patches:
  - target: { kind: Deployment, name: "rigatino(-worker)?" }
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: { name: RIGATINO_TRITON_URL, value: "triton:8001" }
