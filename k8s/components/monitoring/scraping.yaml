apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: rigatino
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: rigatino }
  endpoints: [{ port: http, interval: 15s }]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: triton
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: triton }
  endpoints: [{ port: metrics, interval: 15s }]
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: rigatino-worker
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: rigatino-worker }
  podMetricsEndpoints: [{ port: metrics, interval: 15s }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: triton-metrics
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: triton }
  ingress:
    - from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
      ports: [{ port: metrics }]
