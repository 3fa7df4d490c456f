# Runs an agent on every node, as an endpoint of the Service kube-dns, in an overlay of deploy/base. It works with every
# network plugin and NetworkPolicy. It needs Kubernetes 1.34 and two Secrets: see docs/guides/agents.md.
#
# To remove it, delete the DaemonSet first, with --cascade=foreground. An agent that can reach no replica stays in the Service, and answers from old data.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- daemonset.yaml
components:
- ../mirror
patches:
- target: {kind: Service, name: kube-dns}
  patch: |
    - {op: add, path: /spec/trafficDistribution, value: PreferSameNode}
