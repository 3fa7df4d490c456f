# kubectl apply -k deploy/node-link-local, once the Secrets in docs/guides/agents.md exist.
# It needs changes to kubelets and NetworkPolicies. Prefer deploy/same-node, which does not.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../base
components:
- ../components/node-local
- ../components/node-link-local
