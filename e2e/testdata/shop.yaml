# The namespace of docs/guides/troubleshooting.md, with its five faults. The slow domain is in world.yaml.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: app, namespace: shop}
---
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop, labels: {app: cart}}
spec:
  nodeName: $NODE
  serviceAccountName: app
  terminationGracePeriodSeconds: 1
  containers: [{name: app, image: "$TOOLS_IMAGE", imagePullPolicy: IfNotPresent, command: [sleep, inf]}]
---
apiVersion: v1
kind: Service
metadata: {name: cart, namespace: shop}
spec:
  selector: {app: cart}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: crawler, namespace: shop}
spec:
  selector: {matchLabels: {app: crawler}}
  template:
    metadata: {labels: {app: crawler}}
    spec:
      serviceAccountName: app
      terminationGracePeriodSeconds: 1
      containers:
      - name: app
        image: "$TOOLS_IMAGE"
        imagePullPolicy: IfNotPresent
        command: [busybox, sh, -c, "while true; do getent ahostsv4 api.example.test cart.shop; sleep 0.1; done >/dev/null"]
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: shop}
spec:
  clusterIP: None
  selector: {app: db}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  replicas: 3
  serviceName: db
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      serviceAccountName: app
      terminationGracePeriodSeconds: 1
      containers:
      - name: db
        image: "$TOOLS_IMAGE"
        imagePullPolicy: IfNotPresent
        command: [sleep, inf]
        readinessProbe: {tcpSocket: {port: 5432}}
---
apiVersion: musterdns.io/v1alpha1
kind: DNSPolicy
metadata: {name: default, namespace: shop}
spec:
  aliases: [{name: pay.example.test, service: cart}]
