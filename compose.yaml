# KNND_API_KEY=... docker compose up --detach
# KNND_API_KEY=... docker compose --profile load up locust
# KNND_API_KEY=... RAY_AUTH_TOKEN=... docker compose --profile cluster up --detach head worker
# KNND_API_KEY=... POSTGRES_PASSWORD=... docker compose --profile postgres up --detach proxy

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
    args: {EXTRAS: "[postgres,cluster]"}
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

# These keep nothing but compiled kernels.
x-server: &server
  <<: *locked-down
  profiles: [postgres]
  build:
    context: .
    target: service
  environment:
    KNND_API_KEY: ${KNND_API_KEY:?}
    KNND_READ_ONLY_KEY: ${KNND_READ_ONLY_KEY:-}
    KNND_DATABASE: postgresql://knnd@postgres/knnd
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
    KNND_MEMORY_LIMIT: ${KNND_MEMORY_LIMIT:-1GiB} # By default each would count on the whole machine.
  volumes: [kernels:/cache]
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 30s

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

  # It refuses to set itself up without a password, and is never published.
  postgres:
    <<: *locked-down
    profiles: [postgres]
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: knnd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    volumes: [postgres-data:/var/lib/postgresql/data]
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, knnd]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # nginx looks names up only when it starts, so a server must come back at its old address.
  server-a:
    <<: *server
    networks:
      database:
      servers: {ipv4_address: "${KNND_SUBNET:-172.29.80}.2"}

  server-b:
    <<: *server
    networks:
      database:
      servers: {ipv4_address: "${KNND_SUBNET:-172.29.80}.3"}

  proxy:
    <<: *locked-down
    profiles: [postgres]
    image: nginx:stable
    user: nginx
    entrypoint: [nginx, -e, stderr, -g, daemon off;]
    volumes: [./deploy/nginx.conf:/etc/nginx/nginx.conf:ro]
    ports: ["127.0.0.1:8002:8080"]
    networks:
      servers: {ipv4_address: "${KNND_SUBNET:-172.29.80}.4"}
    depends_on:
      server-a:
        condition: service_healthy
      server-b:
        condition: service_healthy
    restart: unless-stopped

networks:
  ray:
  database:
    internal: true
  servers:
    ipam:
      config: [{subnet: "${KNND_SUBNET:-172.29.80}.0/29"}]

volumes:
  data:
  cluster-data:
  postgres-data:
  kernels:
  reports:
