# `docker compose up` generates the logins, starts both servers, connects a sample project and prints how to log in.
# `docker compose --profile workers up --scale worker=4` adds PostgreSQL, Redis and that many workers.
name: spanloop

x-spanloop: &spanloop
  build: .
  environment:
    LABEL_STUDIO_URL: http://label-studio:8080
    SPANLOOP_BROWSER_URL: http://localhost:8080
    SPANLOOP_ENV_FILE: /secrets/logins.env
  volumes:
    - backend:/data
    - secrets:/secrets:ro

services:
  logins:
    build: .
    # Label Studio's image has a user of its own. Only these services mount the volume.
    command: [sh, -c, spanloop logins /secrets/logins.env && chmod 644 /secrets/logins.env]
    volumes:
      - secrets:/secrets

  label-studio:
    image: heartexlabs/label-studio:1.23.2
    command:
      - bash
      - -c
      - set -a && . /secrets/logins.env && exec label-studio start --no-browser --enable-legacy-api-token
    environment:
      LABEL_STUDIO_DISABLE_SIGNUP_WITHOUT_LINK: "true"
      # Nothing is reported to anyone.
      LABEL_STUDIO_COLLECT_ANALYTICS: "false"
      LABEL_STUDIO_LATEST_VERSION_CHECK: "false"
      LABEL_STUDIO_SENTRY_DSN: ""
      LABEL_STUDIO_FRONTEND_SENTRY_DSN: ""
      # It needs both off to call a backend on a private network.
      LABEL_STUDIO_ML_BLOCK_LOCAL_IP: "false"
      LABEL_STUDIO_SSRF_PROTECTION_ENABLED: "false"
      # Else each request of `spanloop prelabel` has it count the whole project again.
      LABEL_STUDIO_fflag_fix_back_4620_memory_efficient_predictions_import_08012025_short: "true"
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - label-studio:/label-studio/data
      - secrets:/secrets:ro
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/health')"]
      interval: 5s
      start_period: 5m
    depends_on:
      logins: {condition: service_completed_successfully}
    restart: unless-stopped

  backend:
    <<: *spanloop
    networks:
      default:
        # Label Studio makes no webhook to a host name without a dot.
        aliases: [backend.internal]
    ports:
      - 127.0.0.1:9090:9090
    depends_on:
      logins: {condition: service_completed_successfully}
      postgres: {condition: service_healthy, required: false}
      redis: {condition: service_started, required: false}
    restart: unless-stopped

  worker-logins:
    profiles: [workers]
    build: .
    command: [spanloop, logins, /secrets/logins.env, --workers]
    volumes:
      - secrets:/secrets
    depends_on:
      logins: {condition: service_completed_successfully}

  postgres:
    profiles: [workers]
    image: postgres:17
    command: [sh, -c, . /secrets/logins.env && export POSTGRES_PASSWORD && exec docker-entrypoint.sh postgres]
    shm_size: 256mb
    volumes:
      - postgres:/var/lib/postgresql/data
      - secrets:/secrets:ro
    healthcheck:
      # By TCP, since it answers on its socket while it is still setting itself up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      start_period: 1m
    depends_on:
      worker-logins: {condition: service_completed_successfully}
    restart: unless-stopped

  redis:
    profiles: [workers]
    image: redis:7
    # It holds nothing that must last, and texts pass through it, so it saves nothing.
    command:
      - sh
      - -c
      - . /secrets/logins.env && exec docker-entrypoint.sh redis-server --save "" --requirepass "$$QUEUE_PASSWORD"
    volumes:
      - secrets:/secrets:ro
    depends_on:
      worker-logins: {condition: service_completed_successfully}
    restart: unless-stopped

  worker:
    <<: *spanloop
    profiles: [workers]
    # One core each, so that they do not crowd each other out.
    command: [env, OMP_NUM_THREADS=1, spanloop, worker]
    init: true
    healthcheck: {disable: true}
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
      backend: {condition: service_healthy}
    restart: unless-stopped

  project:
    <<: *spanloop
    command:
      - sh
      - -c
      - >-
        spanloop create --backend-url http://backend.internal:9090 >/dev/null &&
        . /secrets/logins.env &&
        echo "Log in at http://localhost:8080 as $$LABEL_STUDIO_USERNAME with the password $$LABEL_STUDIO_PASSWORD" &&
        echo "The dashboard is at http://localhost:9090, as $$BASIC_AUTH_USER with the password $$BASIC_AUTH_PASS"
    depends_on:
      label-studio: {condition: service_healthy}
      backend: {condition: service_healthy}

volumes:
  backend:
  label-studio:
  postgres:
  secrets:
