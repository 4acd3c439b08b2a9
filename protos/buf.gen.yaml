version: v2
plugins:
  - local: [go, -C, ../scripts/tools, tool, protoc-gen-go]
    out: .
    opt: paths=source_relative
  - local: [go, -C, ../scripts/tools, tool, protoc-gen-go-grpc]
    out: .
    opt: paths=source_relative
