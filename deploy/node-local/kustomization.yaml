# kubectl apply -k deploy/node-local, once the Secrets in docs/guides/agents.md exist.
# It takes no queries under some network plugins. Prefer deploy/same-node, which works with all of them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../base
components:
- ../components/node-local
