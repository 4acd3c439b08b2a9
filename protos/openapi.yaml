# What the OpenAPI file says beyond the .proto files.
openapiOptions:
  file:
    - file: atoll/v1/access_service.proto
      option:
        info:
          title: Atoll
          version: v1
          description: >-
            The calls that users make of global and of a location, on the same port as gRPC. Each needs a client certificate.
            A call that answers with a stream gives a line of JSON for each message. One that takes a stream needs gRPC.
        schemes: [HTTPS]
