# kubectl apply -k deploy/same-node, once the Secrets in docs/guides/agents.md exist. This is the recommended way to run agents.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../base
components:
- ../components/same-node
