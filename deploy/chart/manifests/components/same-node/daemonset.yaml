apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: muster-node
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster-node
spec:
  # A node's new agent is ready before its old one stops. Set no minReadySeconds: with a surge the controller can miss its end, and stall.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 10%}
  selector: # the same in every variant, so that one can be applied over another
    matchLabels:
      app.kubernetes.io/name: muster-node
  template:
    metadata:
      # No prometheus.io annotations: the Service's cover its endpoints.
      labels:
        app.kubernetes.io/name: muster-node
        k8s-app: kube-dns # the Service selects by this, and NetworkPolicies allow DNS by it
        musterdns.io/dns-endpoint: "true" # the operator's Service selects by this too
    spec:
      dnsPolicy: Default # /etc/resolv.conf is the node's, and so names the upstreams
      automountServiceAccountToken: false # an agent never talks to the API server
      enableServiceLinks: true # they give the two Services' addresses
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 30 # Muster waits at most 25 s for its clients to leave
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: muster
        image: localhost/muster:dev
        imagePullPolicy: IfNotPresent
        args:
        - --same-node
        - --dns-service=$(KUBE_DNS_SERVICE_HOST)
        - --listen=:53
        - --http=:9153
        - --lameduck=5s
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
        # The replicas' names and numbers, because Services and monitoring that select k8s-app=kube-dns reach for both.
        ports:
        - {name: dns, containerPort: 53, protocol: UDP}
        - {name: dns-tcp, containerPort: 53, protocol: TCP}
        - {name: metrics, containerPort: 9153, protocol: TCP}
        resources:
          requests: {cpu: 25m, memory: 50Mi}
          limits: {memory: 1Gi} # the replicas', since it must hold any zone that they do. A CPU limit would stall answers
        # The node's queries go to a frozen agent until this fails, so one miss is enough. Other endpoints then answer.
        readinessProbe:
          httpGet: {path: /ready, port: metrics}
          periodSeconds: 1
          timeoutSeconds: 1
          failureThreshold: 1
        livenessProbe:
          httpGet: {path: /health, port: metrics}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 3
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
            add: [NET_BIND_SERVICE]
        volumeMounts:
        - {name: mirror-certs, mountPath: /etc/muster/mirror/client, readOnly: true}
        - {name: snapshot, mountPath: /var/lib/muster}
      volumes:
      - name: mirror-certs
        secret: {secretName: muster-mirror-client, defaultMode: 288} # 0440
      - name: snapshot # it outlasts a crash and a reboot, and goes with the pod
        emptyDir: {}
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
