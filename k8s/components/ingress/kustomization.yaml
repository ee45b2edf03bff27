apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: rigatino
resources: [routes.yaml]
patches:
  # No pod starts if the Secret is missing or empty.
  - target: { kind: Deployment, name: rigatino }
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: RIGATINO_API_KEYS
          valueFrom: { secretKeyRef: { name: rigatino-api-keys, key: keys } }
