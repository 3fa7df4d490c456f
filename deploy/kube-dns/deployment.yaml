apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-dns
  namespace: kube-system
  labels:
    k8s-app: kube-dns
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector: # kube-dns's own, since a selector cannot change
    matchLabels:
      k8s-app: kube-dns
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster
        k8s-app: kube-dns
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: snapshot # or its node would never be scaled away
        prometheus.io/port: "10054"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: kube-dns
      priorityClassName: system-cluster-critical
      dnsPolicy: Default # /etc/resolv.conf is the node's, and so names the upstreams
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30 # Muster waits at most 25 s for its clients to leave
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: kubedns
        image: localhost/muster:dev
        imagePullPolicy: IfNotPresent
        args:
        - --domain=cluster.local.
        - --dns-port=53 # on this port, Muster stands for dnsmasq and the sidecar too
        - --config-dir=/kube-dns-config
        - --lameduck=5s
        env:
        - {name: PROMETHEUS_PORT, value: "10055"}
        - {name: MUSTER_SNAPSHOT, value: /var/lib/muster/snapshot}
        ports:
        - {name: dns, containerPort: 53, protocol: UDP}
        - {name: dns-tcp, containerPort: 53, protocol: TCP}
        - {name: metrics, containerPort: 10054, protocol: TCP}
        - {name: kubedns-metrics, containerPort: 10055, protocol: TCP}
        volumeMounts:
        - {name: kube-dns-config, mountPath: /kube-dns-config, readOnly: true}
        - {name: snapshot, mountPath: /var/lib/muster}
        resources:
          requests: {cpu: 100m, memory: 70Mi}
          limits: {memory: 170Mi}
        # kube-proxy moves long-lived UDP flows off a terminating pod only once this probe has failed.
        readinessProbe:
          httpGet: {path: /readiness, port: 8081}
          periodSeconds: 1
          timeoutSeconds: 3
          failureThreshold: 3
        livenessProbe:
          httpGet: {path: /healthcheck/kubedns, port: 10054}
          initialDelaySeconds: 60
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 5
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
            add: [NET_BIND_SERVICE]
      volumes:
      - name: kube-dns-config
        configMap: {name: kube-dns, optional: true}
      - name: snapshot # it outlasts a crash and a reboot, and goes with the pod
        emptyDir: {}
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      # All placement is a preference, so that a cluster of one node, or of spot nodes alone, has DNS.
      # Each rollout is spread by itself: counting the old pods could leave the new ones together.
      topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels: {app.kubernetes.io/name: muster, k8s-app: kube-dns}
      affinity:
        # Not a second spread constraint: the scheduler ignores both on a node that has no zone.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              matchLabelKeys: [pod-template-hash]
              labelSelector:
                matchLabels: {app.kubernetes.io/name: muster, k8s-app: kube-dns}
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference:
              matchExpressions:
              - {key: cloud.google.com/gke-spot, operator: NotIn, values: ["true"]}
              - {key: cloud.google.com/gke-preemptible, operator: NotIn, values: ["true"]}
              - {key: eks.amazonaws.com/capacityType, operator: NotIn, values: [SPOT]}
              - {key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}
              - {key: kubernetes.azure.com/scalesetpriority, operator: NotIn, values: [spot]}
              - {key: node.kubernetes.io/lifecycle, operator: NotIn, values: [spot]}
