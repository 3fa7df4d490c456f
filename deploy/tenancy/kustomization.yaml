# kubectl apply -k deploy/tenancy. An overlay should add --pod-cidr: see docs/guides/tenancy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../base
components:
- ../components/tenancy
