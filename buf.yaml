version: v2
modules:
  - path: grpcapi/proto
lint:
  use:
    - STANDARD
    - COMMENTS
  # These names are CoreDNS's.
  ignore_only:
    PACKAGE_VERSION_SUFFIX: [grpcapi/proto/coredns]
    RPC_REQUEST_RESPONSE_UNIQUE: [grpcapi/proto/coredns]
    RPC_REQUEST_STANDARD_NAME: [grpcapi/proto/coredns]
    RPC_RESPONSE_STANDARD_NAME: [grpcapi/proto/coredns]
breaking:
  use:
    - FILE
