# kube-dns as Kubernetes' add-on sets it up, with Muster's image in the kubedns container. dnsmasq
# runs without its nanny, and podtool stands in for the sidecar.
apiVersion: v1
kind: ServiceAccount
metadata: {name: kube-dns, namespace: kube-system}
# The API server itself binds this account to the role system:kube-dns.
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kube-dns, namespace: kube-system}
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  selector: {k8s-app: kube-dns}
  ports:
  - {name: dns, port: 53, protocol: UDP}
  - {name: dns-tcp, port: 53, protocol: TCP}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kube-dns, namespace: kube-system, labels: {k8s-app: kube-dns}}
spec:
  selector:
    matchLabels: {k8s-app: kube-dns}
  template:
    metadata:
      labels: {k8s-app: kube-dns}
    spec:
      serviceAccountName: kube-dns
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      securityContext:
        seccompProfile: {type: RuntimeDefault}
        supplementalGroups: [65534]
        fsGroup: 65534
      volumes:
      - {name: kube-dns-config, configMap: {name: kube-dns, optional: true}}
      containers:
      - name: kubedns
        image: replaced
        imagePullPolicy: IfNotPresent
        args: [--domain=cluster.local., --dns-port=10053, --config-dir=/kube-dns-config, --v=2]
        env: [{name: PROMETHEUS_PORT, value: "10055"}]
        volumeMounts: [{name: kube-dns-config, mountPath: /kube-dns-config}]
        resources:
          requests: {cpu: 100m, memory: 70Mi}
          limits: {memory: 170Mi}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, runAsUser: 1001, runAsGroup: 1001}
        readinessProbe:
          httpGet: {path: /readiness, port: 8081}
          initialDelaySeconds: 3
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /healthcheck/kubedns, port: 10054}
          initialDelaySeconds: 60
          timeoutSeconds: 5
          failureThreshold: 5
      - name: dnsmasq
        image: "$TOOLS_IMAGE"
        imagePullPolicy: IfNotPresent
        command:
        - dnsmasq
        - -k
        - --pid-file=
        - --cache-size=1000
        - --no-negcache
        - --dns-loop-detect
        - --log-facility=-
        - --server=/cluster.local/127.0.0.1#10053
        - --server=/in-addr.arpa/127.0.0.1#10053
        - --server=/ip6.arpa/127.0.0.1#10053
        livenessProbe:
          httpGet: {path: /healthcheck/dnsmasq, port: 10054}
          initialDelaySeconds: 60
          timeoutSeconds: 5
          failureThreshold: 5
      - name: sidecar
        image: "$TOOLS_IMAGE"
        imagePullPolicy: IfNotPresent
        command: [podtool, sidecar]
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, runAsUser: 1001, runAsGroup: 1001}
        livenessProbe:
          httpGet: {path: /metrics, port: 10054}
          initialDelaySeconds: 60
          timeoutSeconds: 5
          failureThreshold: 5
