apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: muster
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # a pod that serves nobody must not block a drain
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      k8s-app: kube-dns
