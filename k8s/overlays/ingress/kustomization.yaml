# Needs a Gateway API controller, and the Secrets rigatino-api-keys and rigatino-tls.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../gateway]
components: [../../triton, ../../components/ingress]
