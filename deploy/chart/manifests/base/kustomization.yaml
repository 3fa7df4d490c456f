# Muster as the DNS server of a cluster that has none. See docs/guides/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- role.yaml
- service.yaml
- deployment.yaml
- disruption-budget.yaml
