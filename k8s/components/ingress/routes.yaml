apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: rigatino
spec:
  # Patch the class and the host name in your overlay, as overlays/production does.
  gatewayClassName: eg
  listeners:
    - name: https
      protocol: HTTPS
      port: 443
      hostname: rigatino.example.com
      tls:
        mode: Terminate
        certificateRefs: [{ name: rigatino-tls }]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: rigatino
spec:
  parentRefs: [{ name: rigatino, sectionName: https }]
  # Paths are listed individually, so that /metrics and the probes stay inside the cluster.
  rules:
    - matches:
        - path: { type: Exact, value: /inpaint }
        - path: { type: Exact, value: /masks }
        - path: { type: Exact, value: /preview }
        - path: { type: PathPrefix, value: /jobs }
        - path: { type: PathPrefix, value: /api/v1 }
      # Longer than RIGATINO_TIMEOUT_SECONDS, so that the client gets the service's own error.
      timeouts: { request: 630s }
      backendRefs: [{ name: rigatino, port: 80 }]
    - matches:
        - path: { type: Exact, value: / }
        - path: { type: Exact, value: /models }
        - path: { type: Exact, value: /openapi.json }
        - path: { type: PathPrefix, value: /static }
      backendRefs: [{ name: rigatino, port: 80 }]
