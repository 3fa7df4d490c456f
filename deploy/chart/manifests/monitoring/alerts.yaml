# Prometheus alerting rules for Muster. The job is named kube-dns, coredns or muster.
groups:
- name: muster
  rules:
  - alert: MusterDown
    expr: absent(up{job=~"kube-dns|coredns|muster"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of cluster DNS can be scraped.
      description: Look at the pods with the label k8s-app=kube-dns in kube-system.

  - alert: MusterReplicaDown
    expr: up{job=~"kube-dns|coredns|muster"} == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A replica of cluster DNS cannot be scraped.
      description: "{{ $labels.instance }} does not answer. Look at its pod's events and log."

  - alert: MusterNotSynced
    expr: muster_zone_synced{job=~"kube-dns|coredns|muster"} == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A replica has not read the cluster yet, and is not ready.
      description: "The page /ready of {{ $labels.instance }} says what it waits for."

  # The API server confirms an idle watch about once a minute.
  - alert: MusterDataStale
    expr: max without (resource) (muster_data_age_seconds{job=~"kube-dns|coredns|muster"}) > 600
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A replica answers from old data.
      description: "{{ $labels.instance }} has not heard from the API server for {{ $value | humanizeDuration }}."

  - alert: MusterServfailHigh
    expr: |
      sum by (job) (rate(coredns_dns_responses_total{job=~"kube-dns|coredns|muster", rcode="SERVFAIL"}[5m]))
        / sum by (job) (rate(coredns_dns_responses_total{job=~"kube-dns|coredns|muster"}[5m])) > 0.03
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: More than 3% of DNS replies are SERVFAIL.
      description: "{{ $value | humanizePercentage }} of replies fail. The usual cause is an upstream."

  - alert: MusterLatencyHigh
    expr: |
      histogram_quantile(0.99,
        sum by (job, le) (rate(coredns_dns_request_duration_seconds_bucket{job=~"kube-dns|coredns|muster"}[5m]))) > 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: More than 1% of DNS queries take over a second.
      description: "The 99th percentile is {{ $value | humanizeDuration }}. The usual cause is an upstream."

  - alert: MusterUpstreamDown
    expr: min by (job, to) (muster_forward_upstream_up{job=~"kube-dns|coredns|muster"}) == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: An upstream fails its health probes.
      description: "At least one replica gets no reply from {{ $labels.to }}."

  - alert: MusterAllUpstreamsDown
    expr: sum by (job) (rate(coredns_forward_healthcheck_broken_total{job=~"kube-dns|coredns|muster"}[2m])) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Every upstream of a domain is down.
      description: Its names resolve only from the cache. Cluster names are not affected.

  - alert: MusterForwardingLoop
    expr: max by (job, to) (muster_forward_upstream_looped{job=~"kube-dns|coredns|muster"}) == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: An upstream sends Muster's queries back to it, and those names fail.
      description: "Replace {{ $labels.to }} with a real upstream, in the configuration or in the kubelet's resolvConf."

  - alert: MusterReloadFailed
    expr: muster_config_last_reload_successful{job=~"kube-dns|coredns|muster"} == 0
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: The configuration is broken, and a new pod would not start.
      description: "{{ $labels.instance }} goes on with the last good one. Its log names the fault."

  - alert: MusterKernelDrops
    expr: sum without (server) (rate(muster_udp_kernel_drops_total{job=~"kube-dns|coredns|muster"}[5m])) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Queries come faster than a replica reads them.
      description: "The kernel drops {{ $value | humanize }} queries a second for {{ $labels.instance }}. Give it more CPU, or add replicas."

  - alert: MusterPTRClaimsRefused
    expr: max by (job, reason) (increase(muster_ptr_refused_claims_total{job=~"kube-dns|coredns|muster"}[1h])) > 0
    labels: {severity: info}
    annotations:
      summary: The PTR guard has refused an endpoint's claim to a reverse name.
      description: The log names the EndpointSlice, and the flag that would allow it. Forward records are not affected.

  - alert: MusterMirrorDown
    expr: muster_mirror_down_seconds > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: A node's agent has no stream from the centre.
      description: "{{ $labels.instance }} has been without it for {{ $value | humanizeDuration }}. Its log says why."

  - alert: MusterMirrorCertificateExpiring
    expr: min by (job) (muster_mirror_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: A certificate of the mirror has less than 14 days left.
      description: No node can connect after that. Renew the pairs with muster certs, or look at their issuer.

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
    expr: up{job="muster-node"} == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A node's agent cannot be scraped.
      description: "{{ $labels.instance }} does not answer. Without an agent, its node's pods ask the central replicas."

  # The window outlasts the few seconds in which an agent behind a firewall tries again.
  - alert: MusterAgentStandsAside
    expr: avg_over_time(muster_node_intercepting[5m]) < 0.9
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A node's agent leaves its pods' queries to the central replicas.
      description: "{{ $labels.instance }} does not take {{ $labels.address }}, or keeps letting it go. Its log says why."

  - alert: MusterAgentRulesChanged
    expr: increase(muster_node_repairs_total[10m]) > 0
    for: 30m
    labels: {severity: info}
    annotations:
      summary: Something keeps changing the rules of a node's agent.
      description: "{{ $labels.instance }} puts them back each time. Look for a firewall service that flushes the whole ruleset."
