# Its variables, and those of your connections, go into .env beside this file.
x-service: &service
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-hub: &hub
  <<: *service
  build: {context: .., dockerfile: deploy/Dockerfile, target: hub}
  user: "10001"
  env_file: .env
  environment:
    IHUB_DAGSTER_API: http://webserver:3000
  volumes: # Add the folders of your folder connections.
    - shared:/shared
    - dagster:/project/.ihub
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-check: &check
  interval: 30s
  timeout: 25s
  retries: 3
  start_period: 90s

x-web-check: &web-check
  <<: *check
  test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health/live')"]

services:
  postgres:
    <<: *service
    image: postgres:17
    user: postgres
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: hub
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *check
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, hub]
      interval: 5s

  redis: # It holds only the runs that wait for a worker, and lost ones are requested again.
    <<: *service
    image: redis:7
    user: redis
    command: [sh, -c, 'exec redis-server --save "" --requirepass "$$REDISCLI_AUTH"']
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      <<: *check
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

  daemon:
    <<: *hub
    command: [daemon]
    healthcheck:
      <<: *check
      test: [CMD, ihub, daemon, --check]

  worker:
    <<: *hub
    command: [worker, --concurrency, "5"]
    deploy: {replicas: 2}
    stop_grace_period: 5m # For its runs to finish. One that is cut short loses nothing.
    healthcheck:
      <<: *check
      test: [CMD, ihub, worker, --check]

  webserver:
    <<: *hub
    command: [webserver, --host, 0.0.0.0]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:3000/server_info')"]

  console:
    <<: *hub
    command: [serve, --only, console, --host, 0.0.0.0]
    healthcheck: *web-check

  api:
    <<: *hub
    command: [serve, --only, api, --host, 0.0.0.0]
    stop_grace_period: 40s
    healthcheck: *web-check

  proxy: # The only service with a published port.
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile, target: proxy}
    user: "10002"
    cap_add: [NET_BIND_SERVICE]
    ports: ["80:80", "443:443"]
    environment:
      IHUB_DAGSTER_URL: ${IHUB_DAGSTER_URL:?set it in .env}
      IHUB_CONSOLE_URL: ${IHUB_CONSOLE_URL:?set it in .env}
      HUB_API_URL: ${HUB_API_URL:?set it in .env}
      PROXY_SECRET: ${HUB_PROXY_SECRET:?set it in .env}
    volumes:
      - certificates:/data
      - ./dagster.users:/etc/caddy/dagster.users:ro
      - ./console.users:/etc/caddy/console.users:ro
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:2020"]

volumes:
  postgres:
  shared:
  dagster:
  certificates:
