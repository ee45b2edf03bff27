apiVersion: apps/v1
kind: Deployment
metadata:
  name: rigatino
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: rigatino }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
  template:
    metadata:
      labels: { app.kubernetes.io/name: rigatino }
    spec:
      automountServiceAccountToken: false
      # Service links would set RIGATINO_* variables.
      enableServiceLinks: false
      # The preStop delay, then a full RIGATINO_TIMEOUT_SECONDS to drain.
      terminationGracePeriodSeconds: 630
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: rigatino }
      containers:
        - name: service
          image: rigatino
          imagePullPolicy: IfNotPresent
          ports: [{ name: http, containerPort: 3000 }]
          env:
            # These limits determine the memory limit; see docs/operations.md.
            - { name: RIGATINO_MAX_PIXELS, value: "160000000" }
            - { name: RIGATINO_MAX_BYTES, value: "1073741824" }
            - { name: RIGATINO_TIMEOUT_SECONDS, value: "600" }
            # Replicas cannot share embedded jobs, so jobs are off until components/jobs adds a database.
            - { name: RIGATINO_JOB_CONCURRENCY, value: "0" }
            # ONNX Runtime would otherwise start a thread for each of the node's cores.
            - name: RIGATINO_THREADS
              valueFrom: { resourceFieldRef: { resource: requests.cpu } }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 8Gi }
          startupProbe: { httpGet: { path: /livez, port: http }, periodSeconds: 2, failureThreshold: 90 }
          livenessProbe: { httpGet: { path: /livez, port: http }, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 5, timeoutSeconds: 5 }
          lifecycle:
            # Keeps accepting connections until every proxy has removed the endpoint.
            preStop: { exec: { command: [sleep, "15"] } }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: tmp, mountPath: /tmp }]
      volumes:
        # Holds unread responses, up to RIGATINO_MAX_BYTES.
        - { name: tmp, emptyDir: { sizeLimit: 4Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: rigatino
  labels: { app.kubernetes.io/name: rigatino }
spec:
  selector: { app.kubernetes.io/name: rigatino }
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: rigatino
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: rigatino }
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: 60 } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rigatino
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: rigatino }
