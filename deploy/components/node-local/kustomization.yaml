# Runs an agent on every node's own network, in an overlay of deploy/base. It intercepts the Service's address, where the
# network plugin allows that. components/same-node works with every plugin. Both need two Secrets: see docs/guides/agents.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- daemonset.yaml
components:
- ../mirror
