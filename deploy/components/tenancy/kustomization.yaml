# Keeps tenants' names apart, in an overlay of deploy/base. Add your --pod-cidr too. See docs/guides/tenancy.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- settings.yaml
patches:
# The ConfigMap alone would not replace the pods that run.
- target: {kind: Deployment, name: muster}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--tenancy=enforce"}
