# Whoever may edit or view a namespace may do the same with its DNSPolicies.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-policy-edit
  labels:
    app.kubernetes.io/name: muster
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [musterdns.io]
  resources: [dnspolicies]
  verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-policy-view
  labels:
    app.kubernetes.io/name: muster
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [musterdns.io]
  resources: [dnspolicies]
  verbs: [get, list, watch]
---
# Bind this to the teams that may see the cluster's rules, as in kubectl muster policy. It shows those for every namespace, so nobody has it by default.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-cluster-policy-view
  labels:
    app.kubernetes.io/name: muster
rules:
- apiGroups: [musterdns.io]
  resources: [clusterdnspolicies]
  verbs: [get, list, watch]
