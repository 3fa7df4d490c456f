# Keeps tenants' names apart, in an overlay of deploy/base. Add your --pod-cidr too. See docs/tenancy.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: muster}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--tenancy=enforce"}
# A client's address tells its Pod, and so its tenant.
- target: {kind: ClusterRole, name: muster}
  patch: |
    - {op: add, path: /rules/-, value: {apiGroups: [""], resources: [pods], verbs: [list, watch]}}
