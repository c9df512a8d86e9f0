name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:
    inputs:
      nightly:
        description: Whether to run the slow tests too
        type: boolean
        required: true

permissions:
  contents: read

concurrency:
  group: ci-${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup update stable
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/driftsim
            ~/.cargo/registry
          key: ci-${{ hashFiles('Cargo.lock', 'harness/host/src/programs/pins.json') }}
          restore-keys: ci-
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - run: PATH="$RUNNER_TEMP/bin:$PATH" .ci/run ${NIGHTLY:+--nightly}
        env:
          NIGHTLY: ${{ inputs.nightly && 'yes' || '' }}
          # With it, the tests on kind use the runner's own Docker engine.
          DRIFTSIM_NODE_IMAGE: kindest/node:v1.34.3
          # Ubuntu lets only this browser have its sandbox.
          CHROMIUM: google-chrome
