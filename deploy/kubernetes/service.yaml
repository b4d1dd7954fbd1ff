apiVersion: v1
kind: Service
metadata:
  name: tilery
spec:
  selector:
    app.kubernetes.io/name: tilery
    app.kubernetes.io/component: server
  ports:
    - name: http
      port: 80
      targetPort: http
