# KNND_API_KEY=... docker compose up --detach
# KNND_API_KEY=... docker compose --profile load up locust
# KNND_API_KEY=... RAY_AUTH_TOKEN=... docker compose --profile cluster up --detach head worker

x-locked-down: &locked-down
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

# Ray runs any code that reaches its ports, so they get a token, a network of their own, and are never published.
x-ray-node: &ray-node
  <<: *locked-down
  profiles: [cluster]
  build:
    context: .
    target: service
    args: {EXTRAS: "[cluster]"}
  entrypoint: [sh, -euc]
  init: true
  networks: [ray]
  shm_size: 512mb
  restart: unless-stopped

x-ray-environment: &ray-environment
  HOME: /tmp
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:-}
  RAY_USAGE_STATS_ENABLED: "0"
  RAY_USAGE_STATS_REPORT_URL: http://127.0.0.1:9/ # Ray sends one report even when they are off.

services:
  knnd:
    <<: *locked-down
    build:
      context: .
      target: service
    environment:
      KNND_API_KEY: ${KNND_API_KEY:?choose a key, for example with openssl rand -hex 24}
      KNND_READ_ONLY_KEY: ${KNND_READ_ONLY_KEY:-}
    ports: ["127.0.0.1:8000:8000"]
    volumes: [data:/data, kernels:/cache]
    restart: unless-stopped
    stop_grace_period: 30s

  locust:
    <<: *locked-down
    profiles: [load]
    build:
      context: .
      target: load-tests
    command: [--url, "http://knnd:8000", --users, "${LOAD_USERS:-16}", --seconds, "${LOAD_SECONDS:-30}"]
    environment:
      KNND_API_KEY: ${KNND_API_KEY:?}
    volumes: [reports:/reports]
    depends_on:
      knnd:
        condition: service_healthy

  # The HTTP process needs a Ray node in its own container. This one offers no cores, so it gets no shards.
  head:
    <<: *ray-node
    command:
      - |
        : "$${RAY_AUTH_TOKEN:?choose a token, for example with openssl rand -hex 32}"
        echo '{}' > ~/ray_bootstrap_config.yaml # Or Ray probes the clouds' metadata services.
        ray start --head --port 6379 --num-cpus 0 --include-dashboard false --object-store-memory 200000000
        sleep 5 # Stored shards are spread over the workers that have joined by then.
        exec knnd serve --cluster auto
    environment:
      <<: *ray-environment
      KNND_API_KEY: ${KNND_API_KEY:?}
      KNND_READ_ONLY_KEY: ${KNND_READ_ONLY_KEY:-}
    ports: ["127.0.0.1:8001:8000"]
    volumes: [cluster-data:/data, kernels:/cache]
    stop_grace_period: 30s

  worker:
    <<: *ray-node
    command: [exec ray start --address head:6379 --object-store-memory 200000000 --block]
    environment: *ray-environment
    volumes: [kernels:/cache]
    healthcheck: {disable: true}
    depends_on: [head]
    scale: 2

networks:
  ray:

volumes:
  data:
  cluster-data:
  kernels:
  reports:
