apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster
    k8s-app: kube-dns
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      k8s-app: kube-dns
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster
        k8s-app: kube-dns
        musterdns.io/dns-endpoint: "true" # shared with the agents of same-node, and with no other DNS server
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: snapshot # or its node would never be scaled away
    spec:
      serviceAccountName: muster
      priorityClassName: system-cluster-critical
      dnsPolicy: Default # /etc/resolv.conf is the node's, and so names the upstreams
      enableServiceLinks: false # the variables of a Service named muster would look like flags
      terminationGracePeriodSeconds: 30 # Muster waits at most 25 s for its clients to leave
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: muster
        image: localhost/muster:dev
        imagePullPolicy: IfNotPresent
        args:
        - --upstream=/etc/resolv.conf
        - --lameduck=5s
        # Applying an overlay replaces all arguments, and leaves other overlays' objects alone. So a setting
        # that must outlast that is in a ConfigMap. An argument stands above both, and the second above the first.
        envFrom:
        - configMapRef: {name: muster-settings, optional: true} # the site's own: nothing here makes it
        - configMapRef: {name: muster-tenancy, optional: true}
        env:
        - {name: MUSTER_SNAPSHOT, value: /var/lib/muster/snapshot}
        ports:
        - {name: dns, containerPort: 53, protocol: UDP}
        - {name: dns-tcp, containerPort: 53, protocol: TCP}
        - {name: metrics, containerPort: 9153, protocol: TCP}
        resources:
          requests: {cpu: 100m, memory: 70Mi}
          limits: {memory: 170Mi} # a CPU limit would stall answers
        # kube-proxy moves long-lived UDP flows off a terminating pod only once this probe has failed.
        readinessProbe:
          httpGet: {path: /ready, port: metrics}
          periodSeconds: 1
          timeoutSeconds: 3
          failureThreshold: 3
        livenessProbe:
          httpGet: {path: /health, port: metrics}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 5
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
            add: [NET_BIND_SERVICE] # the image does not start without it, whatever the port
        volumeMounts:
        - {name: snapshot, mountPath: /var/lib/muster}
      volumes:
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
