# A first pool. With `nodepoold demo` running:
#
#   nodepoolctl compare -f examples/web.yaml
#   nodepoolctl apply -f examples/web.yaml
name: clusters/gke-demo/nodePools/web
shape:
  vcpus: 4
  memoryGib: 16
image:
  os:
    family: ubuntu
size:
  desired: 3
labels:
  team: web
