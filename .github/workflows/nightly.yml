name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  matrix:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        engine: [helm, argocd, flux, terraform, helm-operator]
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: cargo run --release -- run --network --allow-exec --engine ${{ matrix.engine }} --out results/raw
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.engine }}
          path: results/raw
