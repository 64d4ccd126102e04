# Ava on one machine. docs/deployment.md lists the secrets to set, and says how to serve other machines.
#
# LiveKit announces one media address to callers, the bridge and workers alike, with a range of 10,000 UDP ports.
# So those three share the host's network, where they listen on loopback until .env says otherwise.
# Redis and PostgreSQL have no network. Each is reached by a Unix socket, in a volume that only its client mounts.

name: ava

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]
  # The default driver never rotates.
  logging: { driver: local }

x-ava: &ava
  <<: *service
  build:
    context: .
    args:
      LOCAL_MODELS: ${LOCAL_MODELS:-false}
  network_mode: host
  init: true
  cap_drop: [ALL]
  env_file:
    - path: .env
      required: false
  # The drain, and then the 30 s that a stop may take.
  stop_grace_period: ${AVA_DRAIN_MS:-600000}ms35s

x-ava-settings: &ava-settings
  LIVEKIT_URL: ${LIVEKIT_URL:-ws://127.0.0.1:7880}
  LIVEKIT_API_KEY: ${LIVEKIT_API_KEY:?set it in .env}
  LIVEKIT_API_SECRET: ${LIVEKIT_API_SECRET:?set it in .env}
  AVA_SERVICE_KEY: ${AVA_SERVICE_KEY:?set it in .env}
  HOST: ${HOST:-127.0.0.1}
  PORT: ${PORT:-8080}
  AVA_DRAIN_MS: ${AVA_DRAIN_MS:-600000}
  AVA_DATA_DIR: /data
  AVA_CACHE_DIR: /cache

x-check: &check
  interval: 5s
  timeout: 5s
  retries: 3
  start_period: 1m

services:
  redis:
    <<: *service
    image: redis:7.2-alpine
    network_mode: none
    # It holds only live rooms, so it saves nothing.
    command: [redis-server, --port, '0', --unixsocket, /data/redis.sock, --unixsocketperm, '666', --save, '']
    volumes:
      - redis-socket:/data
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, -e, -s, /data/redis.sock, ping]

  postgres:
    <<: *service
    image: postgres:17
    network_mode: none
    environment:
      POSTGRES_USER: ava
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      # The image would otherwise trust whoever reaches the socket.
      POSTGRES_INITDB_ARGS: --auth=scram-sha-256
      # For pg_dump and psql in this container.
      PGUSER: ava
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
      - postgres-socket:/var/run/postgresql
    stop_grace_period: 1m
    healthcheck:
      <<: *check
      # On its own loopback, since the server that first sets up the database already answers on the socket.
      test: [CMD, pg_isready, -q, -h, 127.0.0.1]

  livekit:
    <<: *service
    image: livekit/livekit-server:v1.13.5
    network_mode: host
    # Media is received on the announced address if that is this machine's, and behind NAT on the one that leads to it.
    # Both are written into the settings: LiveKit takes no list from the environment, and ignores NODE_IP beside node_ip.
    entrypoint:
      - sh
      - -ec
      - |
        route=$$(ip -4 route get "$$ANNOUNCED")
        own=$$(echo "$$route" | sed -En 's/^local ([0-9.]+).*/\1/p; s/.* src ([0-9.]+).*/\1/p')
        LIVEKIT_CONFIG=$$(sed "s|node_ip: 127.0.0.1|node_ip: $$ANNOUNCED|; s|127.0.0.1/32|$$own/32|" /etc/livekit.yaml)
        export LIVEKIT_CONFIG
        exec /livekit-server
    environment:
      LIVEKIT_KEYS: '"${LIVEKIT_API_KEY:?set it in .env}": "${LIVEKIT_API_SECRET:?set it in .env}"'
      ANNOUNCED: ${LIVEKIT_NODE_IP:-127.0.0.1}
      REDIS_HOST: /run/redis/redis.sock
    volumes:
      - ./livekit.yaml:/etc/livekit.yaml:ro
      - redis-socket:/run/redis
    # On SIGTERM it waits for its participants to leave.
    stop_grace_period: ${AVA_DRAIN_MS:-600000}ms
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -Y, 'off', -O, /dev/null, 'http://127.0.0.1:7880/']
    depends_on:
      redis: { condition: service_healthy }

  bridge:
    <<: *ava
    command: [bridge]
    environment:
      <<: *ava-settings
      AVA_ADMIN_KEY: ${AVA_ADMIN_KEY:?set it in .env}
      AVA_SECRET: ${AVA_SECRET:?set it in .env}
      DATABASE_URL: postgres://ava@/ava?host=/run/postgresql
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres-socket:/run/postgresql
      - recordings:/data
    healthcheck:
      <<: *check
      # Not /healthz, which needs a worker, while workers wait for this check.
      test: [CMD, curl, -fsS, --noproxy, '*', 'http://${HOST:-127.0.0.1}:${PORT:-8080}/livez']
    depends_on:
      livekit: { condition: service_healthy }
      postgres: { condition: service_healthy }

  agent:
    <<: *ava
    command: [agent]
    environment:
      <<: *ava-settings
      # Each container would otherwise count every core as its own. Add containers with --scale.
      AVA_WORKER_PROCESSES: ${AVA_WORKER_PROCESSES:-1}
      AVA_HEALTH_FILE: /tmp/ava-health
      # Any free port, so that each container can run the local models.
      LOCAL_PORT: ''
      # A worker has no use for these, which .env would otherwise hand it.
      AVA_ADMIN_KEY: ''
      AVA_SECRET: ''
      AVA_S3_ACCESS_KEY_ID: ''
      AVA_S3_SECRET_ACCESS_KEY: ''
      DATABASE_URL: ''
      POSTGRES_PASSWORD: ''
    # Workers share both. A file takes its name only when it is whole, and a line of usage counts once.
    volumes:
      - usage:/data
      - models:/cache
    healthcheck:
      <<: *check
      # The file is rewritten while the worker is registered with LiveKit and the backend takes its reports.
      test: [CMD-SHELL, 'find "$$AVA_HEALTH_FILE" -newermt "10 seconds ago" | grep -q .']
      # The first start may install and download the local models.
      start_period: 30m
    # So it is also stopped first, and its last reports reach the bridge.
    depends_on:
      bridge: { condition: service_healthy }

volumes:
  database:
  recordings:
  usage:
  models:
  postgres-socket:
  redis-socket:
