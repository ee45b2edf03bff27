# List this component before `triton`, which also patches the workers.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: rigatino
resources: [worker.yaml]
patches:
  # Gateways and workers share the database and the object store. Other keys of the Secret hold the store's credentials.
  - target: { kind: Deployment, name: "rigatino(-worker)?" }
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/envFrom
        value: [{ secretRef: { name: rigatino-jobs } }]
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: RIGATINO_JOB_DATABASE_URL
          valueFrom: { secretKeyRef: { name: rigatino-jobs, key: RIGATINO_JOB_DATABASE_URL } }
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: RIGATINO_JOB_STORAGE_URL
          valueFrom: { secretKeyRef: { name: rigatino-jobs, key: RIGATINO_JOB_STORAGE_URL } }
