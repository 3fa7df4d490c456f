# See docs/guides/helm.md. A key that is not here is refused, and an empty one has its default, except replicas. Every object goes into kube-system.
# The comment above each value is its row in docs/reference/chart-values.md: run make generate after an edit.

image:
  # The image of replicas and agents, without a tag.
  repository: localhost/muster
  # Its tag. The default is the chart's appVersion. Quote a tag that looks like a number.
  tag: ""
  # Its digest, as `sha256:...`, to pin the image.
  digest: ""
  # `Always`, `IfNotPresent` or `Never`. It is not for the pods that the operator starts.
  pullPolicy: IfNotPresent
# Pull secrets for every pod of the release, as `[{name: registry}]`. The pods that the operator starts get theirs from [the patches](operator.md#pod-template-patches).
imagePullSecrets: []

# The address of the Service `kube-dns`. It must be the kubelet's `clusterDNS`, and cannot change in an upgrade.
clusterIP: 10.96.0.10
# For dual stack, the Service's address in the other family.
secondClusterIP: ""
service:
  # With `false`, the pods join a Service `kube-dns` that exists. For push, add port 9155 to that Service, with `targetPort: grpc`.
  create: true
  # Annotations to add to the Service.
  annotations: {}

# The cluster domain.
domain: cluster.local
# The domain of multi-cluster Services, usually `clusterset.local`. Without one, ServiceImports are not read.
clustersetDomain: ""
# The servers for names outside the cluster, each `IP[:PORT]`, `tls://IP[:PORT][%NAME]` or the same with `https://`. The default is the servers in the node's resolv.conf.
upstreams: []
# Domains that have their own servers, as `{corp.example: [192.0.2.53]}`.
stubDomains: {}
# A Corefile for replicas and agents, in place of `domain`, `clustersetDomain`, `upstreams` and `stubDomains`. It needs the `kubernetes` and `ready` directives.
corefile: ""

# The number of replicas. `null` leaves it to an autoscaler; an upgrade to `null` can drop it to 1 until the autoscaler acts.
replicas: 2
# A replica's `requests` and `limits`. Each one that you give replaces the default of that name: requests of 100m and 70Mi, and a
# memory limit of 170Mi, or 1Gi with push or agents.
resources: {}
placement:
  # Labels that a replica's node must have, besides `kubernetes.io/os: linux`.
  nodeSelector: {}
  # Tolerations for replicas, besides those for control-plane and critical-add-on nodes.
  tolerations: []
  # With `true`, replicas no longer prefer nodes that are neither spot nor preemptible.
  allowSpot: false
# The replicas' affinity. Each `required...` or `preferred...` rule that you give replaces the default of that name. The defaults are two
# `preferred...` rules: `podAntiAffinity` for different nodes, and `nodeAffinity` for nodes that are not spot.
affinity: {}
# Constraints for the replicas, in place of the default, which prefers different zones. One without a `labelSelector` counts the
# replicas of the same rollout.
topologySpreadConstraints: []
# The replicas' priority class, in place of `system-cluster-critical`.
priorityClassName: ""
# More volumes for the replicas. Agents do not get them. The names `snapshot`, `corefile` and `mirror-certs` are refused.
extraVolumes: []
# Where the replicas mount them. `/etc/muster` itself is refused, and so is any path in `/etc/muster/corefile`, `/etc/muster/mirror` or `/var/lib/muster`.
extraVolumeMounts: []
# More flags for the replicas, passed on unchecked. Agents get those for forwarding, the cache and the query log, and
# `--allow-from`, `--domain` and `--filter-aaaa`, unless `nodeLocal.extraArgs` has that flag.
extraArgs: []
# More environment variables for the replicas, passed on unchecked. Agents get those for the same settings as in `extraArgs`.
env: []
# Labels for every pod of the release, other than `app.kubernetes.io/name` and `k8s-app`.
podLabels: {}
# Annotations for every pod of the release.
podAnnotations: {}

guard:
  # Which endpoints may claim an address's reverse name: `Disabled` (all), `Standard` (those that Kubernetes' controller keeps) or
  # `Verified` (those with a Pod in their namespace). The default is `Standard`, or `Verified` with `pods verified` in a Corefile.
  mode: ""
  # Address ranges whose reverse names hand-made endpoints may claim too.
  allow: []

push:
  # Serves Watch and xDS to gRPC clients, on port 9155.
  enabled: false

tenancy:
  # `Enforce` keeps namespaces with different `musterdns.io/tenant` labels from resolving each other's names. `Audit` only logs and
  # counts such queries. `Disabled` does neither.
  mode: Disabled
  # The pod ranges. A query from an unknown address in them waits until its Pod is known.
  podCIDRs: []
  # The ranges of clients that may resolve every tenant's names, such as the nodes.
  trustedCIDRs: []

policies:
  # Installs what DNSPolicy and ClusterDNSPolicy need: their CRDs, and the roles for namespace owners.
  enabled: false
  # Installs the admission policy that applies a DNSPolicy's `spec.client` to new pods. The API server must serve
  # MutatingAdmissionPolicy. `helm template` picks its version by `--kube-version`.
  clientSettings: false

crds:
  # Installs the CRDs when policies or the operator need them. Set `false` if you apply `deploy/crds` yourself.
  create: true

nodeLocal:
  # How pods reach an agent on their node. `Disabled` runs no agents. `SameNode` is recommended: agents are endpoints of the Service,
  # which works with every network plugin. `Intercept` takes the Service's address on the node, under kube-proxy's iptables and nftables
  # modes. `LinkLocal` answers a link-local address, and needs changes to the kubelet's `clusterDNS` and to NetworkPolicies.
  variant: Disabled
  # Labels that a node must have to run an agent, besides `kubernetes.io/os: linux`.
  nodeSelector: {}
  # The only taints that agents tolerate. With none given, they tolerate every taint.
  tolerations: []
  # The agents' affinity. They have none by default. A required `nodeAffinity` can choose several node pools, or leave one out.
  affinity: {}
  # Constraints for the agents. One without a `labelSelector` counts the agents. An agent cannot move to another node, so `DoNotSchedule` can only keep it from starting.
  topologySpreadConstraints: []
  # The agents' priority class, in place of `system-node-critical`.
  priorityClassName: ""
  # More volumes for the agents, by the same rules as `extraVolumes`. They need every file that `corefile` reads.
  extraVolumes: []
  # Where the agents mount them, by the same rules as `extraVolumeMounts`.
  extraVolumeMounts: []
  # For `SameNode`, whether the Service gets `trafficDistribution: PreferSameNode`, without which traffic is not local. With `null` it
  # does from Kubernetes 1.34. Set `true` or `false` if a feature gate or an emulated version makes your API server differ.
  preferSameNode: null
  # For `LinkLocal`, the address to answer in place of 169.254.20.10.
  address: ""
  # Who makes the mirror's two Secrets: `Helm` (a Job of the chart, once, for ten years), `CertManager`, or `External` (you).
  certificates: Helm
  # An agent's `requests` and `limits`. The defaults are requests of 25m and 50Mi, and the replicas' memory limit.
  resources: {}
  # More flags for the agents, passed on unchecked.
  extraArgs: []

monitoring:
  # Installs PodMonitors. They need the Prometheus Operator.
  podMonitors: false
  # Installs the alerts, as a PrometheusRule. It needs the Prometheus Operator.
  alerts: false
  # Set `true` if pods with the label `k8s-app=kube-dns` are scraped already, as by kube-prometheus-stack. The PodMonitors then leave
  # out those pods: the replicas, and the agents of `SameNode`.
  replicasScraped: false
  # Installs the dashboard, as a ConfigMap for Grafana's sidecar.
  dashboard: false
  # The namespace in which your Prometheus and Grafana look for these objects.
  namespace: kube-system
  # The labels by which they find them, such as `{release: kube-prometheus-stack}`.
  labels: {}

operator:
  # Installs the operator in place of the server, which a ClusterDNS then describes. `image` becomes the operator's default for the
  # server, `placement` applies to the operator's pod, and the server's other values are refused.
  enabled: false
  image:
    # The operator's image, without a tag.
    repository: localhost/muster-operator
    # Its tag. The default is the chart's appVersion.
    tag: ""
    # Its digest, as `sha256:...`.
    digest: ""
    # `Always`, `IfNotPresent` or `Never`.
    pullPolicy: IfNotPresent
  # The operator's `requests` and `limits`. The defaults are requests of 10m and 40Mi, and a memory limit of 256Mi.
  resources: {}
  clusterDNS:
    # Installs the ClusterDNS `cluster` too. It stays after an uninstall or a prune, and when you set this back to `false`.
    create: false
    # Its [spec](crds.md), without its empty keys. The chart refuses an unknown field, and the API server and the operator check the rest.
    spec: {}

# With `true`, no later upgrade, uninstall or Argo CD prune deletes an object of the release. The upgrade that sets it still deletes what it turns off.
keep: false
