# docs/operations.md lists the three Secrets that these manifests expect.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nodepoold
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
# The map's name carries a hash, so a new config rolls the pods.
configMapGenerator:
  - name: nodepoold
    files: [config.yaml]
images:
  - name: nodepoold
    newName: registry.example.com/nodepoold # where you pushed the Dockerfile's image
    newTag: v1
