# Removes what agents have left on every node, once their DaemonSet is deleted. See docs/guides/agents.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- daemonset.yaml
