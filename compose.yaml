# Prefect's server, a worker for the nightly job, and the search page. See docs/containers.md.
name: reelmill

x-service: &service
  image: reelmill
  pull_policy: never  # a registry's image of this name would be a stranger's
  init: true  # to pass on signals, and reap decoders
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-videos: &videos
  type: bind
  source: ${REELMILL_VIDEOS:?set it to the folder of your videos}
  target: /videos
  read_only: true

x-probe: &probe
  interval: 30s
  start_period: 2m
  start_interval: 2s

services:
  server:
    <<: *service
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_UI_API_URL: /api
      # In memory, a lease is lost in a power cut, and every later night is cancelled.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_UI_URL: http://127.0.0.1:4200  # in alerts
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/prefect"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/health')"]

  deploy:
    <<: *service
    restart: "no"
    command:
      - sh
      - -ec
      - |
        reelmill init
        prefect work-pool create reelmill --type process --overwrite
        prefect --no-prompt deploy --all
        if [ -n "$$REELMILL_WEBHOOK" ]; then reelmill alert; fi
    environment:
      PREFECT_API_URL: http://server:4200/api
      REELMILL_SOURCE: /videos
      REELMILL_CATALOG: /catalog
      REELMILL_WEBHOOK: ${REELMILL_WEBHOOK:-}
    depends_on:
      server: {condition: service_healthy}

  worker:
    <<: *service
    command: prefect worker start --pool reelmill
    environment:
      PREFECT_API_URL: http://server:4200/api
      REELMILL_PAGE_URL: ${REELMILL_PAGE_URL:-http://127.0.0.1:8765}
    volumes: [*videos, "catalog:/catalog", "cache:/cache"]
    stop_grace_period: 1m
    depends_on:
      deploy: {condition: service_completed_successfully}

  page:
    <<: *service
    command:
      - sh
      - -ec
      - |
        until [ -e /catalog/reelmill.json ]; do sleep 2; done  # the first run makes it
        exec reelmill serve --catalog /catalog --host 0.0.0.0
    environment:
      REELMILL_TOKEN: ${REELMILL_TOKEN:?set it to a secret, such as the output of `openssl rand -hex 24`}
      REELMILL_FIELDS: ${REELMILL_FIELDS:-}  # the metadata that the page shows, as in programme,rights
    ports: ["127.0.0.1:8765:8765"]
    volumes: [*videos, "catalog:/catalog", "cache:/cache"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8765/healthz')"]

volumes:
  cache:
  catalog:
  prefect:
