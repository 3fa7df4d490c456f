# Kubernetes' tools and monitoring stacks find cluster DNS by this name and these labels.
apiVersion: v1
kind: Service
metadata:
  name: kube-dns
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster
    k8s-app: kube-dns
    kubernetes.io/cluster-service: "true"
    kubernetes.io/name: Muster
  annotations:
    prometheus.io/port: "9153"
    prometheus.io/scrape: "true"
spec:
  clusterIP: 10.96.0.10 # must be the kubelet's clusterDNS
  selector:
    k8s-app: kube-dns
  ports:
  - {name: dns, port: 53, protocol: UDP}
  - {name: dns-tcp, port: 53, protocol: TCP}
  - {name: metrics, port: 9153, protocol: TCP}
