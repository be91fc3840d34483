# KNND_API_KEY=... docker compose up --detach
# KNND_API_KEY=... docker compose --profile load up locust

x-locked-down: &locked-down
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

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

volumes:
  data:
  kernels:
  reports:
