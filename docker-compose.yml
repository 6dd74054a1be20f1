# `docker compose up` prints an API key, once. See docs/deployment.md.
name: riata

x-riata: &riata
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Other RIATA_* settings go in .env.
  env_file:
    - path: .env
      required: false
  environment:
    RIATA_HOST: 0.0.0.0
    RIATA_PORT: 8000
    RIATA_DATABASE_URL: postgresql://riata@/riata?host=/var/run/postgresql
    RIATA_BROKER_URL: redis://redis
  volumes: ["socket:/var/run/postgresql"]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 60s
  start_interval: 1s

services:
  api:
    <<: *riata
    command: [riata, api]
    ports: ["127.0.0.1:${RIATA_PORT:-8000}:8000"]
    networks: [default, private]
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); assert c.getresponse().status == 200

  worker:
    <<: *riata
    command: [riata, worker]
    networks: [private]
    healthcheck:
      <<: *health
      interval: 30s
      test: [CMD, riata, worker, --check]

  # Other users of a Linux host can reach any container network, so this has none: the API and the
  # workers come in by a socket in a shared volume, and there is no default password to guess.
  postgres:
    image: postgres:17
    restart: unless-stopped
    # An API process keeps up to 15 connections and a worker about 10.
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: riata
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes: ["database:/var/lib/postgresql/data", "socket:/var/run/postgresql"]
    network_mode: none
    healthcheck:
      <<: *health
      # Over TCP, which the server that first creates the database does not offer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, riata]

  # Redis holds nothing that the database cannot give again, so it has no volume.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]
    networks: [private]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, ping]

networks:
  private:
    internal: true

volumes:
  database:
  socket:
