# Written by hack/generate-api. kubectl apply -k deploy/crds
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- musterdns.io_clusterdnses.yaml
- musterdns.io_clusterdnspolicies.yaml
- musterdns.io_dnspolicies.yaml
