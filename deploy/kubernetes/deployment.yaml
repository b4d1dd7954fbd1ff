# The autoscaler sets the number of replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tilery
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tilery
      app.kubernetes.io/component: server
      app.kubernetes.io/instance: tilery
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tilery
        app.kubernetes.io/component: server
        app.kubernetes.io/instance: tilery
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
      containers:
        - name: tilery
          image: registry.example.org/tilery:0.2.0
          args: [serve, --backend, cpu]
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
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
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
