# Pre-renders one source in eight shards. A shard that is run again resumes.
apiVersion: batch/v1
kind: Job
metadata:
  name: tilery-seed
spec:
  completionMode: Indexed
  # This is also the N of --shard.
  completions: 8
  parallelism: 8
  backoffLimitPerIndex: 4
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tilery
        app.kubernetes.io/component: seed
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: seed
          image: registry.example.org/tilery:0.2.0
          args:
            - seed
            - s3://my-bucket/sources/dem.tif
            - --out=s3://my-bucket/tiles/dem
            - --zoom=8-14
            - --shard=$(SHARD)/8
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          envFrom:
            - configMapRef:
                name: tilery
            - secretRef:
                name: tilery
          resources:
            requests: {cpu: "4", memory: 4Gi}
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
