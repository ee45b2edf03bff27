# The gateway, with the models on GPU Triton.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [gateway]
components: [triton]
