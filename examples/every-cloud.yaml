# One spec on all four clouds. Only the name differs.
---
name: clusters/tke-demo/nodePools/ml
shape: {vcpus: 4, memoryGib: 16}
image: {os: {family: ubuntu}}
allocation: {capacityType: SPOT}
size: {desired: 3}
labels: {team: ml}
---
name: clusters/ess-demo/nodePools/ml
shape: {vcpus: 4, memoryGib: 16}
image: {os: {family: ubuntu}}
allocation: {capacityType: SPOT}
size: {desired: 3}
labels: {team: ml}
---
name: clusters/oke-demo/nodePools/ml
shape: {vcpus: 4, memoryGib: 16}
image: {os: {family: ubuntu}}
allocation: {capacityType: SPOT}
size: {desired: 3}
labels: {team: ml}
---
name: clusters/gke-demo/nodePools/ml
shape: {vcpus: 4, memoryGib: 16}
image: {os: {family: ubuntu}}
allocation: {capacityType: SPOT}
size: {desired: 3}
labels: {team: ml}
