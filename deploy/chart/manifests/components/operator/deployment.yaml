apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-operator
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster-operator
spec:
  replicas: 1 # serving never depends on it
  selector:
    matchLabels:
      app.kubernetes.io/name: muster-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster-operator
      annotations:
        prometheus.io/port: "9153"
        prometheus.io/scrape: "true"
    spec:
      serviceAccountName: muster-operator
      priorityClassName: system-cluster-critical
      dnsPolicy: Default # it starts before there is cluster DNS
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: operator
        image: localhost/muster-operator:dev
        imagePullPolicy: IfNotPresent
        args:
        - --image=$(SERVER_IMAGE)
        - --leader-elect
        - --http=:9153
        env:
        - {name: SERVER_IMAGE, value: "localhost/muster:dev"}
        ports:
        - {name: metrics, containerPort: 9153, protocol: TCP}
        resources:
          requests: {cpu: 10m, memory: 40Mi}
          limits: {memory: 256Mi}
        readinessProbe:
          httpGet: {path: /health, port: metrics}
        livenessProbe:
          httpGet: {path: /health, port: metrics}
          timeoutSeconds: 5
          failureThreshold: 5
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
