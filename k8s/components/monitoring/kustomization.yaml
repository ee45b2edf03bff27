apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: rigatino
resources: [scraping.yaml, alerts.yaml]
patches:
  # kube-prometheus-stack selects monitors and rules by the name of its Helm release.
  - target: { group: monitoring.coreos.com }
    patch: |
      kind: ServiceMonitor
      metadata:
        name: any
        labels: { release: kube-prometheus-stack }
configMapGenerator:
  - name: rigatino-dashboard
    files: [dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: { grafana_dashboard: "1" }
