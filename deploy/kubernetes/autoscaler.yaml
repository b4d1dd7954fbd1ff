apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tilery
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: tilery
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
