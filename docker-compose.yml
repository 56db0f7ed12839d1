# `docker compose up` generates the logins, starts both servers, connects a sample project and prints how to log in.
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
  secrets:
