name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          # The tests build release 0.1 from the history.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      # A later clippy has new lints, which should not fail an unrelated change.
      - run: rustup toolchain install 1.95.0 --profile default && rustup default 1.95.0
      - run: .ci/run
