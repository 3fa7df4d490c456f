# Turns on push to gRPC clients, in an overlay of deploy/base. See docs/guides/push.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: muster}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--grpc=:9155"}
    - {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: grpc, containerPort: 9155, protocol: TCP}}
    # The base's limit leaves no room for thousands of connections.
    - {op: replace, path: /spec/template/spec/containers/0/resources/limits/memory, value: 1Gi}
# Clients look for push at their DNS server's address. The target is a name, which keeps agents out of this port.
- target: {kind: Service, name: kube-dns}
  patch: |
    - {op: add, path: /spec/ports/-, value: {name: grpc, port: 9155, targetPort: grpc, protocol: TCP}}
