name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ~/.cache/driftsim
          key: programs-${{ hashFiles('harness/driftsim/src/programs/**') }}
      - run: rustup update stable
      - run: .ci/run
