apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster
  labels:
    app.kubernetes.io/name: muster
rules:
# A client's address tells its Pod, and so its tenant and its DNSPolicy. Pods are watched only if something needs them.
- apiGroups: [""]
  resources: [services, namespaces, pods]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
# The service ranges, in which no endpoint may claim a reverse name.
- apiGroups: [networking.k8s.io]
  resources: [servicecidrs]
  verbs: [list, watch]
# Multi-cluster Services. They are watched only if a clusterset domain is served.
- apiGroups: [multicluster.x-k8s.io]
  resources: [serviceimports]
  verbs: [list, watch]
# The hosts of Ingresses and routes. They are watched only if a ClusterDNSPolicy asks for them.
- apiGroups: [networking.k8s.io]
  resources: [ingresses, ingressclasses]
  verbs: [list, watch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [gateways, httproutes, grpcroutes, tlsroutes]
  verbs: [list, watch]
# These apply once deploy/crds is installed.
- apiGroups: [musterdns.io]
  resources: [dnspolicies, clusterdnspolicies]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster
  labels:
    app.kubernetes.io/name: muster
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster
subjects:
- kind: ServiceAccount
  name: muster
  namespace: kube-system
