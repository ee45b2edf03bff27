# No `images` here or in a component: a renamed image would no longer match an overlay's override.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rigatino
resources: [namespace.yaml, gateway.yaml]
