# The rights of a namespace's users to its DNSPolicies, in an overlay of deploy/base, after deploy/crds. See docs/guides/policies.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- roles.yaml
