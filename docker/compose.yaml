# Fleetkeeper with PostgreSQL and Valkey on one machine. docs/deployment.md says how to write .env.
name: fleetkeeper

x-fleetkeeper: &fleetkeeper
  build:
    context: ..
    dockerfile: docker/Dockerfile
  env_file:
    - path: .env
      required: false
  environment:
    DATABASE_URL: postgres://fleetkeeper:${POSTGRES_PASSWORD:?set it in docker/.env, see docs/deployment.md}@postgres:5432/fleetkeeper
    BROKER_URL: redis://valkey:6379/0
    SECRET_KEY: ${SECRET_KEY:?set it in docker/.env, see docs/deployment.md}
    FLEETKEEPER_CREDENTIAL_KEYS: ${FLEETKEEPER_CREDENTIAL_KEYS:?set it in docker/.env, see docs/deployment.md}
    FLEETKEEPER_URL: ${FLEETKEEPER_URL:-http://127.0.0.1:8000}
  depends_on:
    migrate:
      condition: service_completed_successfully
    valkey:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 30s
  init: true
  read_only: true
  tmpfs:
    - /tmp
    - /var/lib/fleetkeeper:uid=10001,gid=10001,mode=0700
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz', timeout=4)"]
    interval: 15s
    timeout: 5s
    start_period: 30s

services:
  migrate:
    <<: *fleetkeeper
    command: [migrate]
    restart: "no"
    healthcheck:
      disable: true
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *fleetkeeper
    command: [web, --host=0.0.0.0, --port=8000]
    # Loopback only: others reach it through a proxy that ends TLS.
    ports: ["127.0.0.1:8000:8000"]

  worker-reads:
    <<: *fleetkeeper
    command: [worker, --queue=reads, --probe-port=8000]

  worker-applies:
    <<: *fleetkeeper
    command: [worker, --queue=applies, --probe-port=8000]

  beat:
    <<: *fleetkeeper
    command: [beat, --probe-port=8000]

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: fleetkeeper
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env, see docs/deployment.md}
    volumes: ["database:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, since the server that sets up a new database listens on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=fleetkeeper]
      interval: 5s
      retries: 12
    restart: unless-stopped

  valkey:
    image: valkey/valkey:9
    # A message only wakes a worker. The work itself is in the database, so nothing needs saving.
    command: [valkey-server, --save, ""]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 5s
    restart: unless-stopped

volumes:
  database:
