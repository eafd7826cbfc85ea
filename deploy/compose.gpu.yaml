# Tables on GPUs: docker compose -f compose.yaml -f compose.gpu.yaml up
# Every server takes the first GPU. To spread them, give each its own device_ids in place of count.
# Servers that share a GPU need its default compute mode. CUDA 13 needs driver 580 or later; for an
# older driver, name a CUDA 12 toolkit in CUDA_IMAGE. CUDAARCHS chooses the GPUs to compile for.
x-gpu: &gpu
  image: ${ROWFLEET_IMAGE:-rowfleet}-cuda
  environment:
    ROWFLEET_DEVICE: cuda:0
  depends_on:
    cuda-image: {condition: service_completed_successfully}
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: 1, capabilities: [gpu, compute]}

services:
  cuda-image:
    image: ${ROWFLEET_IMAGE:-rowfleet}-cuda
    build:
      context: ${ROWFLEET_SOURCE:-..}
      dockerfile: deploy/Dockerfile
      args: [VARIANT=cuda, CUDA_IMAGE, CUDAARCHS]
    network_mode: none
    command: [rowfleet, --version]

  server0: *gpu
  server1: *gpu
  server2: *gpu
  server3: *gpu
