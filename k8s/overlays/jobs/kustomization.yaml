# Needs KEDA, PostgreSQL, an object store and the Secret rigatino-jobs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../gateway]
components: [../../components/jobs, ../../triton]
