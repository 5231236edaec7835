# GPU nodes on GKE, whose autoscaler owns the count.
name: clusters/gke-demo/nodePools/inference
shape:
  vcpus: 6
  memoryGib: 24
  gpu: {model: nvidia-t4, count: 1}
size: {mode: AUTOSCALED, min: 3, max: 12}
taints:
  - {key: dedicated, value: inference, effect: NO_SCHEDULE}
bootDisk: {sizeGib: 200, type: pd-ssd}
deletionProtection: true
gke:
  gpuDriverVersion: LATEST
