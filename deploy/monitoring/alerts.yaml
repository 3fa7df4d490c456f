# Prometheus alerting rules for Muster. They cover replicas and agents in any job: muster_zone_synced tells Muster's
# coredns_ series from another server's. Only the rules on "up" need the jobs' names, which scrape.yaml gives.
groups:
- name: muster
  rules:
  # A job that selects by k8s-app=kube-dns has the agents of same-node too. A live one has muster_mirror_down_seconds, and a dead one only its pod's name.
  - alert: MusterDown
    expr: absent(up{job=~"kube-dns|coredns|muster"} == 1 unless on (job, instance) muster_mirror_down_seconds)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of cluster DNS can be scraped.
      description: Look at the pods with the label k8s-app=kube-dns in kube-system.

  - alert: MusterReplicaDown
    expr: up{job=~"kube-dns|coredns|muster", pod!~"muster-node-.*"} == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A replica of cluster DNS cannot be scraped.
      description: "{{ $labels.instance }} does not answer. Look at its pod's events and log."

  - alert: MusterNotSynced
    expr: muster_zone_synced == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A replica or an agent has not got the zone yet, and is not ready.
      description: "The page /ready of {{ $labels.instance }} says what it waits for."

  # The API server confirms an idle watch about once a minute.
  - alert: MusterDataStale
    expr: max without (resource) (muster_data_age_seconds) > 600 or muster_mirror_zone_age_seconds > 600
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A replica or an agent answers from old data.
      description: "{{ $labels.instance }} has had no news from the API server for {{ $value | humanizeDuration }}."

  # Where targets have a label "namespace" of their own, Prometheus renames the metric's.
  - alert: MusterNamespaceDropped
    expr: max by (namespace) (label_replace(muster_zone_namespace_dropped, "namespace", "$1", "exported_namespace", "(.+)")) == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: A namespace's names get SERVFAIL, because the zone would not fit in memory.
      description: "Delete Services or EndpointSlices of the namespace {{ $labels.namespace }}, or raise the replicas' memory limit. If tenancy hides its name here, their log has it."

  - alert: MusterPoliciesUnread
    expr: max by (job, resource) (muster_policy_unread) == 1
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Names that a policy may cover get SERVFAIL.
      description: "A pod of the job {{ $labels.job }} has not read {{ $labels.resource }}. Look at the replicas' logs, and at their role."

  - alert: MusterServfailHigh
    expr: |
      sum by (job) (rate(coredns_dns_responses_total{rcode="SERVFAIL"}[5m]) and on (job, instance) muster_zone_synced)
        / sum by (job) (rate(coredns_dns_responses_total[5m]) and on (job, instance) muster_zone_synced) > 0.03
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: More than 3% of DNS replies are SERVFAIL.
      description: "{{ $value | humanizePercentage }} of the replies of the job {{ $labels.job }} fail. The usual cause is an upstream."

  # One agent of a hundred can fail every query of its node, and stay below the rule above. A few failures on a quiet node do not count.
  - alert: MusterInstanceServfailHigh
    expr: |
      (sum by (job, instance) (rate(coredns_dns_responses_total{rcode="SERVFAIL"}[5m])) > 0.1)
        / sum by (job, instance) (rate(coredns_dns_responses_total[5m])) > 0.1
        and on (job, instance) muster_zone_synced
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: More than 10% of the replies of one replica or agent are SERVFAIL.
      description: "{{ $value | humanizePercentage }} of the replies of {{ $labels.instance }} fail. See whether its node reaches the upstreams."

  - alert: MusterLatencyHigh
    expr: |
      histogram_quantile(0.99,
        sum by (job, le) (rate(coredns_dns_request_duration_seconds_bucket[5m]) and on (job, instance) muster_zone_synced)) > 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: More than 1% of DNS queries take over a second.
      description: "The 99th percentile of the job {{ $labels.job }} is {{ $value | humanizeDuration }}. The usual cause is an upstream."

  - alert: MusterUpstreamDown
    expr: min by (job, to) (muster_forward_upstream_up) == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: An upstream fails its health probes.
      description: "At least one pod of the job {{ $labels.job }} gets no reply from {{ $labels.to }}."

  # An upstream can pass its probes, and still drop queries.
  - alert: MusterUpstreamUnanswered
    expr: |
      sum by (job, to) (rate(muster_forward_unanswered_total[5m]))
        / sum by (job, to) (rate(coredns_forward_requests_total[5m]) and on (job, instance) muster_zone_synced) > 0.05
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: An upstream leaves more than 5% of queries without a reply.
      description: "{{ $labels.to }} does not answer {{ $value | humanizePercentage }} of the queries of the job {{ $labels.job }}. The log says why."

  - alert: MusterAllUpstreamsDown
    expr: sum by (job) (rate(coredns_forward_healthcheck_broken_total[2m]) and on (job, instance) muster_zone_synced) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Every upstream of a domain is down.
      description: Its names resolve only from the cache. Cluster names are not affected.

  - alert: MusterForwardingLoop
    expr: max by (job, to) (muster_forward_upstream_looped) == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: An upstream sends Muster's queries back to it, and those names fail.
      description: "Replace {{ $labels.to }} with a real upstream, in the configuration or in the kubelet's resolvConf."

  - alert: MusterReloadFailed
    expr: muster_config_last_reload_successful == 0
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: The configuration is broken, and a new pod would not start.
      description: "{{ $labels.instance }} goes on with the last good one. Its log names the fault."

  - alert: MusterKernelDrops
    expr: sum without (server) (rate(muster_udp_kernel_drops_total[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Queries come faster than a replica or an agent reads them.
      description: "The kernel drops {{ $value | humanize }} queries a second for {{ $labels.instance }}. Give it more CPU, or add replicas."

  - alert: MusterPTRClaimsRefused
    expr: max by (reason) (increase(muster_ptr_refused_claims_total[1h])) > 0
    labels: {severity: info}
    annotations:
      summary: The PTR guard has refused an endpoint's claim to a reverse name.
      description: The log names the EndpointSlice, and the flag that would allow it. Forward records are not affected.

  - alert: MusterMirrorDown
    expr: muster_mirror_down_seconds > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A node's agent has no stream from a replica.
      description: "{{ $labels.instance }} has been without it for {{ $value | humanizeDuration }}. Its log says why."

  - alert: MusterMirrorCertificateExpiring
    expr: min by (job) (muster_mirror_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: A certificate of the mirror has less than 14 days left.
      description: No agent can connect after that. Renew the pairs with muster certs, or look at their issuer.

  - alert: MusterMirrorCertificateBroken
    expr: min by (job) (muster_mirror_tls_last_reload_successful) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The mirror's TLS files are broken, and a new pod would not start.
      description: Running pods go on with the last good ones. Their logs name the fault.

  - alert: MusterSnapshotInUse
    expr: muster_snapshot_in_use == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Cluster names are answered from a snapshot.
      description: "{{ $labels.instance }} is ready but has not synced since it started, so it lacks new names and knows no client."

  - alert: MusterSnapshotNotWritten
    expr: increase(muster_snapshot_failures_total{operation="write"}[5m]) > 0
    for: 15m
    labels: {severity: info}
    annotations:
      summary: The snapshot cannot be written.
      description: "{{ $labels.instance }} would have old names, or none, if it restarted in an outage. Its log says why."

  - alert: MusterAgentDown
    expr: up{job="muster-node"} == 0 or up{job=~"kube-dns|coredns|muster", pod=~"muster-node-.*"} == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A node's agent cannot be scraped.
      description: "{{ $labels.instance }} does not answer. Its node's pods ask the Service's other endpoints."

  - alert: MusterAgentsNotScraped
    expr: sum(muster_mirror_streams) > 0 unless on () muster_mirror_down_seconds
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Agents answer the cluster's queries, and no alert can see them.
      description: "The replicas feed {{ $value }} agents, and none is scraped. Scrape the pods of daemonset/muster-node, on port 9153 for same-node and otherwise 9253."

  # These causes are usually the whole cluster's, so there is one alert for each, not one for each node.
  # The window outlasts the few seconds in which an agent behind a firewall tries again.
  - alert: MusterAgentsCannotIntercept
    expr: count by (job, state) (max_over_time(muster_node_state{state=~"network_policy|ipvs|bypassed|blocked"}[5m]) == 1)
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Agents take no queries, because of their nodes' network plugin or firewall.
      description: "{{ $value }} agents are in the state {{ $labels.state }}, so their nodes' pods ask the replicas. Their logs name the cause. Use the variant SameNode, which works with every plugin."

  - alert: MusterTrafficNotLocal
    expr: count by (job, state) (max_over_time(muster_node_state{state=~"not_local|not_endpoint"}[5m]) == 1)
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Queries leave their nodes, although those have agents. The answers are right.
      description: >-
        {{ if eq $labels.state "not_endpoint" -}}
        {{ $value }} agents are ready, but are not endpoints of the Service kube-dns. Check its selector, and the agents' labels. With the operator, the condition LocalTraffic says why.
        {{- else -}}
        The proxy on the nodes of {{ $value }} agents does not prefer them. Check that the Service kube-dns has trafficDistribution: PreferSameNode, and that the proxy follows it, as kube-proxy does from 1.34.
        {{- end }}

  # For an agent that intercepts, the next rule covers this.
  - alert: MusterAgentUnanswered
    expr: avg_over_time(muster_node_state{state="unanswered"}[5m]) > 0.1 unless on (job, instance) muster_node_intercepting
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: An agent does not answer its own probes, and has left the Service.
      description: "The pods on the node of {{ $labels.instance }} ask other nodes. Look at its log, and at its node's load."

  - alert: MusterAgentStandsAside
    expr: |
      avg_over_time(muster_node_intercepting[5m]) < 0.9
        unless on (job, instance) max_over_time(muster_node_state{state=~"network_policy|ipvs|bypassed|blocked"}[5m]) == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: An agent has stopped intercepting, so its node's pods ask the replicas.
      description: "{{ $labels.instance }} does not intercept {{ $labels.address }}, or keeps stopping. Its metric muster_node_state and its log say why."

  - alert: MusterAgentRulesChanged
    expr: increase(muster_node_repairs_total[10m]) > 0
    for: 30m
    labels: {severity: info}
    annotations:
      summary: Something keeps changing the rules of a node's agent.
      description: "{{ $labels.instance }} puts them back each time. Look for a firewall service that flushes the whole ruleset."
