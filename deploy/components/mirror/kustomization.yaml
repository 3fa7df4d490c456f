# Has the replicas stream the zone to agents. The components same-node and node-local include it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- service.yaml
patches:
- target: {kind: Deployment, name: muster}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--mirror-listen=:9156"}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--mirror-certs=/etc/muster/mirror"}
    - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: mirror, containerPort: 9156, protocol: TCP}}
    # The base's limit leaves no room for thousands of agents' connections.
    - {op: replace, path: /spec/template/spec/containers/0/resources/limits/memory, value: 1Gi}
    - {op: add, path: /spec/template/spec/securityContext/fsGroup, value: 65532}
    - op: add
      path: /spec/template/spec/containers/0/volumeMounts/-
      value: {name: mirror-certs, mountPath: /etc/muster/mirror/server, readOnly: true}
    - op: add
      path: /spec/template/spec/volumes/-
      value: {name: mirror-certs, secret: {secretName: muster-mirror-server, defaultMode: 288}} # 0440
