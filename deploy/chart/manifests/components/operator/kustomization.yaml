# The operator and the CRDs. It makes the objects of deploy/base itself, so an overlay needs none of those.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- ../crds
resources:
- role.yaml
- deployment.yaml
configurations:
- images.yaml
