# See docs/guides/helm.md. A key that is not here is refused. Every object goes into kube-system.

image:
  repository: localhost/muster
  tag: "" # the chart's appVersion
  digest: "" # sha256:...
  pullPolicy: IfNotPresent
imagePullSecrets: [] # [{name: registry}]

# The kubelet's clusterDNS, and for dual stack an address of the other family.
clusterIP: 10.96.0.10
secondClusterIP: ""
service:
  # With false, the pods join a Service kube-dns that exists.
  create: true
  annotations: {}

domain: cluster.local
# IP[:PORT] or tls://IP[:PORT][%NAME]. With none, the servers in the node's resolv.conf.
upstreams: []
stubDomains: {} # {corp.example: [192.0.2.53]}
# In place of the three above. It needs the kubernetes and ready directives.
corefile: ""

# null leaves the number to an autoscaler.
replicas: 2
# These replace the requests and limits of the same name: 100m and 70Mi, and a limit of 170Mi, or 1Gi with push or agents.
resources: {}
placement:
  # Both are added to the manifests' own.
  nodeSelector: {}
  tolerations: []
  # Drops the preference for nodes that are neither spot nor preemptible.
  allowSpot: false
extraArgs: []
env: []
podLabels: {}
podAnnotations: {}

# Which endpoints may claim a reverse name: docs/reference/ptr-guard.md.
guard:
  mode: "" # Disabled, Standard or Verified. By default Standard, or Verified with "pods verified"
  allow: []

# Watch and xDS for gRPC clients: docs/guides/push.md.
push:
  enabled: false

# docs/guides/tenancy.md
tenancy:
  mode: Disabled # Audit or Enforce
  podCIDRs: []
  trustedCIDRs: []

# DNSPolicy and ClusterDNSPolicy: docs/guides/policies.md.
policies:
  enabled: false
  # spec.client. The API server must serve MutatingAdmissionPolicy.
  clientSettings: false

crds:
  # With false, policies and the operator need deploy/crds applied.
  create: true

# An agent on every node: docs/guides/agents.md.
nodeLocal:
  variant: Disabled # SameNode is recommended. The others are Intercept and LinkLocal
  nodeSelector: {}
  tolerations: []
  # For LinkLocal, in place of 169.254.20.10.
  address: ""
  # Helm makes them once. With CertManager, that does. With External, you make the two Secrets.
  certificates: Helm
  resources: {}
  extraArgs: []

monitoring:
  # These two need the Prometheus Operator.
  podMonitors: false
  alerts: false
  # Leaves out the replicas' PodMonitor, where the label k8s-app=kube-dns is scraped already, as by kube-prometheus-stack.
  replicasScraped: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  namespace: kube-system
  labels: {} # {release: kube-prometheus-stack}

# Installs the operator in place of the server, which a ClusterDNS then describes: docs/guides/operator.md.
operator:
  enabled: false
  image:
    repository: localhost/muster-operator
    tag: ""
    digest: ""
    pullPolicy: IfNotPresent
  resources: {}

# While this is true, neither an upgrade nor an uninstall deletes any object.
keep: false
