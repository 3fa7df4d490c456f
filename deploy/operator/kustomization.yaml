# kubectl apply -k deploy/operator, after deploy/crds and before a ClusterDNS. See docs/guides/operator.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
components:
- ../components/operator
