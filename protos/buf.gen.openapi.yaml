version: v2
plugins:
  - local: [go, -C, ../scripts/tools, tool, protoc-gen-openapiv2]
    out: .
    strategy: all
    opt:
      - allow_merge=true
      - merge_file_name=openapi
      - generate_unbound_methods=true
      - json_names_for_fields=false
      - openapi_naming_strategy=simple
      - openapi_configuration=../../protos/openapi.yaml
