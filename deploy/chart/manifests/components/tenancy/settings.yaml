# Every overlay's replicas read this, so tenancy stays on until it is deleted.
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-tenancy
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster
data:
  MUSTER_TENANCY: enforce
