# A complete install. It is not in the kustomization, since its CRD must be served first.
apiVersion: musterdns.io/v1alpha1
kind: ClusterDNS
metadata:
  name: cluster
spec: {}
