# A client on the host's network, which also signals the agent and reads the node's conntrack table.
apiVersion: v1
kind: Pod
metadata: {name: host, namespace: muster-e2e}
spec:
  nodeName: $NODE
  serviceAccountName: client
  hostNetwork: true
  hostPID: true
  dnsPolicy: ClusterFirstWithHostNet
  terminationGracePeriodSeconds: 1
  containers:
  - {name: host, image: "$TOOLS_IMAGE", imagePullPolicy: IfNotPresent, command: [sleep, inf]}
