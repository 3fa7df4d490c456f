apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: muster-node
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster-node
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 10%}
  selector:
    matchLabels:
      app.kubernetes.io/name: muster-node
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster-node # never k8s-app: kube-dns, which the Service selects
      annotations:
        prometheus.io/port: "9253"
        prometheus.io/scrape: "true"
    spec:
      hostNetwork: true
      dnsPolicy: Default # /etc/resolv.conf is the node's, and so names the upstreams
      automountServiceAccountToken: false # an agent never talks to the API server
      enableServiceLinks: true # they give the two Services' addresses
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 30
      securityContext:
        # Any other user keeps only the program's file capability at exec, and so would lose NET_ADMIN.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: muster
        image: localhost/muster:dev
        imagePullPolicy: IfNotPresent
        args:
        - --intercept=$(KUBE_DNS_SERVICE_HOST)
        - --mirror=$(MUSTER_MIRROR_SERVICE_HOST)
        - --mirror-certs=/etc/muster/mirror
        - --node-name=$(NODE_NAME)
        - --snapshot=/var/lib/muster/snapshot
        - --upstream=/etc/resolv.conf
        env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        # The settings that an agent must share with the replicas. The chart and the operator pass on the same ones, by this list.
        - name: MUSTER_ALLOW_FROM
          valueFrom: {configMapKeyRef: {name: muster-settings, key: MUSTER_ALLOW_FROM, optional: true}}
        - name: MUSTER_STUB_DOMAIN
          valueFrom: {configMapKeyRef: {name: muster-settings, key: MUSTER_STUB_DOMAIN, optional: true}}
        - name: MUSTER_DOMAIN
          valueFrom: {configMapKeyRef: {name: muster-settings, key: MUSTER_DOMAIN, optional: true}}
        - name: MUSTER_UPSTREAM
          valueFrom: {configMapKeyRef: {name: muster-settings, key: MUSTER_UPSTREAM, optional: true}}
        - name: MUSTER_UPSTREAM_POLICY
          valueFrom: {configMapKeyRef: {name: muster-settings, key: MUSTER_UPSTREAM_POLICY, optional: true}}
        - name: MUSTER_FAILOVER
          valueFrom: {configMapKeyRef: {name: muster-settings, key: MUSTER_FAILOVER, optional: true}}
        - name: MUSTER_CACHE_SIZE
          valueFrom: {configMapKeyRef: {name: muster-settings, key: MUSTER_CACHE_SIZE, optional: true}}
        - name: MUSTER_SERVE_STALE
          valueFrom: {configMapKeyRef: {name: muster-settings, key: MUSTER_SERVE_STALE, optional: true}}
        - name: MUSTER_FILTER_AAAA
          valueFrom: {configMapKeyRef: {name: muster-settings, key: MUSTER_FILTER_AAAA, optional: true}}
        - name: MUSTER_QUERY_LOG
          valueFrom: {configMapKeyRef: {name: muster-settings, key: MUSTER_QUERY_LOG, optional: true}}
        - name: MUSTER_QUERY_LOG_FILTER
          valueFrom: {configMapKeyRef: {name: muster-settings, key: MUSTER_QUERY_LOG_FILTER, optional: true}}
        - name: MUSTER_QUERY_LOG_RATE
          valueFrom: {configMapKeyRef: {name: muster-settings, key: MUSTER_QUERY_LOG_RATE, optional: true}}
        # No ports are listed: on the host's network each would be a hostPort, and two pods could not overlap.
        resources:
          requests: {cpu: 25m, memory: 50Mi}
          limits: {memory: 1Gi} # the replicas', since it must hold any zone that they do. A CPU limit would stall answers
        # Until a new pod has bound the port, the old one answers its probes: hence four in a row.
        # minReadySeconds would not do, since with a surge the controller can miss its end, and stall.
        readinessProbe:
          httpGet: {path: /ready, port: 9253}
          periodSeconds: 2
          timeoutSeconds: 2
          successThreshold: 4
          failureThreshold: 2
        livenessProbe:
          httpGet: {path: /health, port: 9253}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 3
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
            add: [NET_ADMIN, NET_BIND_SERVICE]
        volumeMounts:
        - {name: mirror-certs, mountPath: /etc/muster/mirror/client, readOnly: true}
        - {name: snapshot, mountPath: /var/lib/muster}
      volumes:
      - name: mirror-certs
        secret: {secretName: muster-mirror-client, defaultMode: 256} # 0400
      - name: snapshot # it outlasts a crash and a reboot, and goes with the pod
        emptyDir: {}
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
