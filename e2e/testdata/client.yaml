# The pod that the tests ask from. It may do anything, since it also runs the conformance suite.
apiVersion: v1
kind: Namespace
metadata: {name: muster-e2e}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: client, namespace: muster-e2e}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-e2e}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: client, namespace: muster-e2e}]
---
apiVersion: v1
kind: Pod
metadata: {name: client, namespace: muster-e2e}
spec:
  serviceAccountName: client
  terminationGracePeriodSeconds: 1
  containers:
  - {name: client, image: "$TOOLS_IMAGE", imagePullPolicy: IfNotPresent, command: [sleep, inf]}
