apiVersion: apps/v1
kind: Deployment
metadata:
  name: rigatino-worker
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: rigatino-worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: rigatino-worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # After SIGTERM a worker has RIGATINO_TIMEOUT_SECONDS to finish. Another worker reruns what is left.
      terminationGracePeriodSeconds: 630
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: worker
          image: rigatino
          imagePullPolicy: IfNotPresent
          args: [worker, --host=0.0.0.0, --port=3000]
          ports: [{ name: metrics, containerPort: 3000 }]
          env:
            # The limits must equal the gateways'.
            - { name: RIGATINO_MAX_PIXELS, value: "160000000" }
            - { name: RIGATINO_MAX_BYTES, value: "1073741824" }
            - { name: RIGATINO_TIMEOUT_SECONDS, value: "600" }
            - { name: RIGATINO_JOB_CONCURRENCY, value: "1" }
            - name: RIGATINO_THREADS
              valueFrom: { resourceFieldRef: { resource: requests.cpu } }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 8Gi }
          startupProbe: { httpGet: { path: /metrics, port: metrics }, periodSeconds: 2, failureThreshold: 90 }
          livenessProbe: { httpGet: { path: /metrics, port: metrics }, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
      volumes:
        - { name: tmp, emptyDir: { sizeLimit: 4Gi } }
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: rigatino-jobs
spec:
  secretTargetRef: [{ parameter: connection, name: rigatino-jobs, key: RIGATINO_JOB_DATABASE_URL }]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: rigatino-worker
spec:
  scaleTargetRef: { name: rigatino-worker }
  minReplicaCount: 1
  maxReplicaCount: 20
  triggers:
    # Running jobs count too, so that busy workers are not scaled down.
    - type: postgresql
      authenticationRef: { name: rigatino-jobs }
      metadata:
        query: SELECT count(*) FROM dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING')
        targetQueryValue: "2"
