apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: muster-node-cleanup
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster-node-cleanup
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: muster-node-cleanup
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster-node-cleanup
    spec:
      hostNetwork: true
      dnsPolicy: Default
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-node-critical
      securityContext:
        runAsUser: 0 # any other user would lose NET_ADMIN at exec
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      # The pod is ready once this has passed. It fails, and is tried again, while an agent still answers.
      initContainers:
      - name: cleanup
        image: localhost/muster:dev
        imagePullPolicy: IfNotPresent
        args: [cleanup]
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
            add: [NET_ADMIN, NET_BIND_SERVICE]
      containers:
      - name: muster
        image: localhost/muster:dev
        imagePullPolicy: IfNotPresent
        args: [cleanup, --stay]
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
            add: [NET_ADMIN, NET_BIND_SERVICE]
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
