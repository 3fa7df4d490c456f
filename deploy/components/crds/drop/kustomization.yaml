apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: CustomResourceDefinition, name: '.*\.musterdns\.io'}
  patch: |
    {$patch: delete, apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: any}}
