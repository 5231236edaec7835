# The REST routes of google.longrunning.Operations.
type: google.api.Service
config_version: 3
http:
  rules:
    - selector: google.longrunning.Operations.ListOperations
      get: /v1/operations
    - selector: google.longrunning.Operations.GetOperation
      get: /v1/{name=operations/*}
    - selector: google.longrunning.Operations.WaitOperation
      post: /v1/{name=operations/*}:wait
      body: "*"
    - selector: google.longrunning.Operations.CancelOperation
      post: /v1/{name=operations/*}:cancel
      body: "*"
