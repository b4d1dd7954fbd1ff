# Replicas with a GPU each. They join the same Service, beside the others or instead of them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tilery-gpu
spec:
  replicas: 2
  # A further pod might find no free GPU.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: tilery
      app.kubernetes.io/component: server
      app.kubernetes.io/instance: tilery-gpu
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tilery
        app.kubernetes.io/component: server
        app.kubernetes.io/instance: tilery-gpu
    spec:
      # A Service named tilery would otherwise add TILERY_* variables.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: tilery
          image: registry.example.org/tilery:0.2.0-gpu
          args: [serve, --backend, gpu]
          envFrom:
            - configMapRef:
                name: tilery
            - secretRef:
                name: tilery
          ports:
            - name: http
              containerPort: 8080
          # The port opens once the layers have.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # Requests keep arriving until the Service has heard that the pod is leaving.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "8", memory: 8Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: scratch, mountPath: /cache}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
      volumes:
        - name: scratch
          emptyDir: {}
