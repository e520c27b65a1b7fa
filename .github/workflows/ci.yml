name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: Lint, and test on LocalStack
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # a test builds the last release from the history
      - uses: actions/setup-go@v6
        with:
          go-version: ~1.26.6 # the pinned Lambda emulator needs more than go.mod does
          cache-dependency-path: "**/go.sum"
      # For the linters, and for the server programs that the restart tests start themselves.
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
        env:
          LAMBDAIDEM_STACK: docker
