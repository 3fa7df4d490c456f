# Where agents get the zone. They learn its address from the kubelet's variables, not from DNS.
apiVersion: v1
kind: Service
metadata:
  name: muster-mirror
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster
spec:
  # No sessionAffinity: an agent must be able to leave a replica that refuses it, or that feeds too many.
  selector:
    app.kubernetes.io/name: muster
    k8s-app: kube-dns
  ports:
  - {name: mirror, port: 9156, protocol: TCP}
  - {name: dns, port: 53, protocol: UDP} # an agent without its stream asks here whether any replica is current
