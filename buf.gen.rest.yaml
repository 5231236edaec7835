# The gateway and the OpenAPI document, for our service and for Google's
# Operations service. "standalone" keeps the gateway out of clients' imports.
version: v2
inputs:
  - directory: .
    paths:
      - proto/nodepool
      - .protodeps/google/longrunning
plugins:
  - local: [go, tool, -modfile=tools/go.mod, protoc-gen-grpc-gateway]
    out: gen/gateway
    strategy: all
    opt:
      - paths=source_relative
      - standalone=true
      - grpc_api_configuration=proto/operations_http.yaml
  - local: [go, tool, -modfile=tools/go.mod, protoc-gen-openapiv2]
    out: gen/openapi
    strategy: all
    opt:
      - allow_merge=true
      - merge_file_name=nodepoold
      - expand_slashed_path_patterns=true
      # Otherwise a PATCH would not list its updateMask.
      - allow_patch_feature=false
      - openapi_configuration=tools/openapi/options.yaml
      - grpc_api_configuration=proto/operations_http.yaml
