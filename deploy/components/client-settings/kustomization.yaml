# Gives new pods the spec.client of their namespace's DNSPolicy named default. It needs deploy/crds,
# and an API server that serves MutatingAdmissionPolicy as v1beta1. For Kubernetes 1.36 and later, take
# components/client-settings-v1. See docs/guides/policies.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- mutation.yaml
- validation.yaml
