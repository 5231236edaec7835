apiVersion: v1
kind: Service
metadata:
  name: nodepoold
  labels: {app.kubernetes.io/name: nodepoold}
spec:
  selector: {app.kubernetes.io/name: nodepoold}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: grpc, port: 9090, targetPort: grpc}
