# It has the resolv.conf that a kubelet gives in the link-local variant.
apiVersion: v1
kind: Pod
metadata: {name: two-servers, namespace: muster-e2e}
spec:
  nodeName: $NODE
  serviceAccountName: client
  dnsPolicy: None
  dnsConfig: {nameservers: [169.254.20.10, $CLUSTER_DNS], searches: [muster-e2e.svc.cluster.local]}
  terminationGracePeriodSeconds: 1
  containers:
  - {name: client, image: "$TOOLS_IMAGE", imagePullPolicy: IfNotPresent, command: [sleep, inf]}
---
apiVersion: v1
kind: Service
metadata: {name: fresh, namespace: muster-e2e}
spec:
  clusterIP: None
  selector: {app: fresh}
---
apiVersion: v1
kind: Namespace
metadata: {name: muster-e2e-own, labels: {musterdns.io/tenant: own}}
---
apiVersion: v1
kind: Namespace
metadata: {name: muster-e2e-other, labels: {musterdns.io/tenant: other}}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: muster-e2e-own}
spec: {ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: muster-e2e-other}
spec: {ports: [{port: 80}]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: app, namespace: muster-e2e-own}
---
apiVersion: v1
kind: Pod
metadata: {name: app, namespace: muster-e2e-own}
spec:
  nodeName: $NODE
  serviceAccountName: app
  terminationGracePeriodSeconds: 1
  containers:
  - {name: app, image: "$TOOLS_IMAGE", imagePullPolicy: IfNotPresent, command: [sleep, inf]}
