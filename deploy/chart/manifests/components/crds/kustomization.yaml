# deploy/crds, for components that need it. Kustomize refuses a resource that comes twice, so any earlier copy is dropped first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- drop
- add
