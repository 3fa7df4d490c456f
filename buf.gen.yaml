version: v2
plugins:
  - local: [hack/grpc-tool, protoc-gen-go]
    out: .
    opt: module=musterdns.io/muster
  - local: [hack/grpc-tool, protoc-gen-go-grpc]
    out: .
    opt: module=musterdns.io/muster
