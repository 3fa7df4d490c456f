# In place of components/client-settings, for Kubernetes 1.32 and 1.33. Kustomize cannot ask a cluster what it serves.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- ../client-settings
patches:
- target: {kind: MutatingAdmissionPolicy|MutatingAdmissionPolicyBinding, name: muster-client-settings}
  patch: |
    - {op: replace, path: /apiVersion, value: admissionregistration.k8s.io/v1alpha1}
