# Set KERNELGATE_TOKEN and REDIS_PASSWORD (letters and digits), then: docker compose up --build
name: kernelgate

x-kernelgate: &kernelgate
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  init: true
  restart: unless-stopped
  depends_on: [redis]
  ulimits:
    nofile: 65536

services:
  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?choose a password}"]
    restart: unless-stopped
    volumes: [redis:/data]

  gateway:
    <<: *kernelgate
    command: [gateway]
    environment:
      KERNELGATE_REDIS: redis://:${REDIS_PASSWORD}@redis:6379
      KERNELGATE_TOKEN: ${KERNELGATE_TOKEN:?choose a token}
    ports: [127.0.0.1:8787:8787]

  # Docker's default profile forbids user namespaces, so sessions get the Landlock tier (docs/security.md).
  # It has no sockets, and so no ports (docs/ports.md).
  # It needs a Linux with Landlock. Docker Desktop's may lack it: `docker compose run worker doctor` tells.
  worker:
    <<: *kernelgate
    command: [worker]
    environment:
      KERNELGATE_REDIS: redis://:${REDIS_PASSWORD}@redis:6379
      KERNELGATE_STORE_URL: file:///var/lib/kernelgate/store
    stop_grace_period: 5m
    volumes: [worker:/var/lib/kernelgate]

volumes:
  redis:
  worker:
