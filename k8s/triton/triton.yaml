apiVersion: apps/v1
kind: Deployment
metadata:
  name: triton
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: triton }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  # Gateways must resolve a new pod before an old one stops: the maximum connection age plus the DNS TTL.
  minReadySeconds: 60
  template:
    metadata:
      labels: { app.kubernetes.io/name: triton }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 100
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: { type: RuntimeDefault }
      tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
      initContainers:
        - name: models
          # The service's image under a second name, so that models can be rolled out before the gateways.
          image: rigatino-models
          imagePullPolicy: IfNotPresent
          command: [cp, -R, /opt/rigatino/models/., /models]
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: models, mountPath: /models }]
      containers:
        - name: triton
          image: nvcr.io/nvidia/tritonserver:24.10-py3
          command: [tritonserver]
          args:
            - --model-repository=/models
            - --model-config-name=gpu
            - --disable-auto-complete-config
            # A closed connection makes the gateway resolve the name again, and so discover new replicas.
            - --grpc-max-connection-age=20000
            - --grpc-max-connection-age-grace=60000
            # Allows the keepalive pings by which a gateway detects a hung replica.
            - --grpc-http2-min-recv-ping-interval-without-data=5000
          env: [{ name: HOME, value: /tmp }]
          ports:
            - { name: http, containerPort: 8000 }
            - { name: grpc, containerPort: 8001 }
            - { name: metrics, containerPort: 8002 }
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 8Gi, nvidia.com/gpu: 1 }
          startupProbe: { httpGet: { path: /v2/health/ready, port: http }, periodSeconds: 5, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /v2/health/live, port: http }, periodSeconds: 10, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /v2/health/ready, port: http }, periodSeconds: 5, timeoutSeconds: 5 }
          lifecycle:
            preStop: { exec: { command: [sleep, "60"] } }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: models, emptyDir: { sizeLimit: 1Gi } }
        - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: triton
  labels: { app.kubernetes.io/name: triton }
spec:
  # Headless: behind one cluster IP, each gateway's single connection would stay on one pod.
  clusterIP: None
  selector: { app.kubernetes.io/name: triton }
  ports:
    - { name: grpc, port: 8001 }
    - { name: metrics, port: 8002 }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: triton
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: triton }
  minReplicas: 1
  maxReplicas: 4
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: 70 } }
  behavior:
    scaleDown: { stabilizationWindowSeconds: 900 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: triton
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: triton }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: triton
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: triton }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{ key: app.kubernetes.io/name, operator: In, values: [rigatino, rigatino-worker] }]
      ports: [{ port: grpc }]
