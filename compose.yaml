# `docker compose up NAME`: `service` uses the CPU, `cuda` a GPU in process, and `gateway` a GPU through Triton.
x-service: &service
  build: { context: ., target: service }
  image: rigatino:latest
  ports: ["127.0.0.1:3000:3000"]
  environment: &environment { RIGATINO_JOB_DIRECTORY: /var/lib/rigatino/jobs }
  volumes: ["jobs:/var/lib/rigatino"]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 15m

x-gpu: &gpu
  resources:
    reservations:
      devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

services:
  service: *service

  cuda:
    <<: *service
    profiles: [cuda]
    build: { context: ., target: service, args: { EXTRAS: "gpu,mesh,text" } }
    image: rigatino:cuda
    environment: { <<: *environment, RIGATINO_DEVICE: cuda }
    deploy: *gpu

  gateway:
    <<: *service
    profiles: [gpu]
    environment: { <<: *environment, RIGATINO_TRITON_URL: "triton:8001" }
    depends_on: [triton]

  triton:
    profiles: [gpu]
    build: { context: ., target: triton }
    cap_drop: [ALL]
    deploy: *gpu

volumes:
  jobs:
