# The messages and the gRPC service. buf.gen.rest.yaml adds the REST side.
version: v2
inputs:
  - directory: proto
plugins:
  # From the product's own module, so that it matches the protobuf runtime.
  - local: [go, run, google.golang.org/protobuf/cmd/protoc-gen-go]
    out: .
    opt: module=github.com/nodepoold/nodepoold
  - local: [go, tool, -modfile=tools/go.mod, protoc-gen-go-grpc]
    out: .
    opt: module=github.com/nodepoold/nodepoold
