# No Triton: each pod runs the models on its own CPUs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../gateway]
