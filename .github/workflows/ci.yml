name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    container:
      # Debian, as .ci/run expects. The tests kill processes, which something must then reap.
      image: python:3.14-bookworm
      options: --init --shm-size=1g
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('constraints.txt') }}
      - run: .ci/run

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build --tag spanloop .
      - name: The image starts and answers
        run: |
          docker run --detach --name backend --publish 127.0.0.1:9090:9090 \
            --env BASIC_AUTH_USER=ci --env BASIC_AUTH_PASS="$(openssl rand -hex 16)" spanloop
          curl --fail --retry 30 --retry-delay 2 --retry-all-errors http://127.0.0.1:9090/health
      - if: failure()
        run: docker logs backend
