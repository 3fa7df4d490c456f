# What there is to look up: a web server, and two upstreams that forward nothing out of their pod. The first is slow for partner.test.
apiVersion: v1
kind: Pod
metadata: {name: web-0, namespace: muster-e2e, labels: {app: web}}
spec:
  serviceAccountName: client
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  hostname: web-0
  subdomain: webs
  containers:
  - {name: web, image: "$TOOLS_IMAGE", imagePullPolicy: IfNotPresent, command: [httpd, -f, -h, /etc]}
  - name: upstream
    image: "$TOOLS_IMAGE"
    imagePullPolicy: IfNotPresent
    command: [dnsmasq, -k, --log-facility=-, --pid-file=, --no-resolv, --no-hosts, --address=/test/192.0.2.1, --address=/#/, "--server=/partner.test/127.0.0.1#5354"]
  - {name: slow, image: "$TOOLS_IMAGE", imagePullPolicy: IfNotPresent, command: [podtool, slow, "127.0.0.1:5354"]}
  - name: stub
    image: "$TOOLS_IMAGE"
    imagePullPolicy: IfNotPresent
    command: [dnsmasq, -k, --log-facility=-, --pid-file=, --no-resolv, --no-hosts, --address=/corp.test/192.0.2.2, --port=5353]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: muster-e2e}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: webs, namespace: muster-e2e}
spec:
  clusterIP: None
  selector: {app: web}
---
apiVersion: v1
kind: Service
metadata: {name: upstream, namespace: muster-e2e}
spec:
  clusterIP: "$NODE_NAMESERVER"
  selector: {app: web}
  ports:
  - {name: dns, port: 53, protocol: UDP}
  - {name: dns-tcp, port: 53, protocol: TCP}
  - {name: stub, port: 5353, protocol: UDP}
