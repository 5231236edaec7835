# protoc-gen-openapiv2 leaves out a message that no method names. This mention
# brings in OperationMetadata, and overlay.json removes it again.
openapiOptions:
  method:
    - method: google.longrunning.Operations.GetOperation
      option:
        responses:
          x-metadata:
            schema:
              jsonSchema:
                ref: .nodepool.v1.OperationMetadata
