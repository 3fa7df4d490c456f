# Has the agents answer 169.254.20.10, after components/node-local. The kubelet's clusterDNS must be that and then the
# Service's address, and every NetworkPolicy that restricts egress must allow it. Prefer components/same-node, which
# needs neither change. See docs/guides/agents.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: DaemonSet, name: muster-node}
  patch: |
    - {op: replace, path: /spec/template/spec/containers/0/args/0, value: "--intercept=169.254.20.10"}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--dns-service=$(KUBE_DNS_SERVICE_HOST)"}
