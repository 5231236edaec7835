apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nodepoold
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: nodepoold}
