name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup update stable
      - run: |
          cargo build --release --locked --bins --examples
          mkdir built
          cp target/release/{driftsim,examples/stand_in} built
      - uses: actions/upload-artifact@v7
        with:
          name: driftsim
          path: built
          retention-days: 2
          overwrite: true

  suite:
    name: ${{ matrix.name }}
    needs: build
    strategy:
      fail-fast: false
      matrix:
        include:
          # Every scenario's own engines and Helm versions, on every Kubernetes version.
          - name: local
            select: --allow-exec --kubernetes 1.29,1.30,1.31,1.32,1.33,1.34
            shards: 16
          - name: older-helm
            select: --allow-exec --engine helm --helm 3.14,3.17,4.0
            shards: 4
          - name: kind
            select: --allow-exec --cluster kind --quick
            shards: 8
          - name: real-flux
            select: --allow-exec --engine flux
            flags: --controllers real
            shards: 3
          - name: network
            select: --allow-exec --network --tag network
            shards: 2
          # No verdict may depend on how long the short waits are.
          - name: short-waits
            select: --allow-exec --quick
            wait-scale: "0.25"
            shards: 2
          - name: long-waits
            select: --allow-exec --quick
            wait-scale: "4"
            shards: 3
    uses: ./.github/workflows/suite.yml
    with:
      name: ${{ matrix.name }}
      select: ${{ matrix.select }}
      flags: ${{ matrix.flags || '' }}
      shards: ${{ matrix.shards }}
      wait-scale: ${{ matrix.wait-scale || '1' }}

  # The makers' newest releases, from their own sites, on both processors.
  newest:
    name: newest versions on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup update stable
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq redis-server
      - shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          # Prints the highest X.Y.Z among a project's recent releases whose tags start with $2.
          newest() {
            gh release list --repo "$1" --exclude-pre-releases --limit 100 --json tagName --jq '.[].tagName' |
              sed -nE "s|^$2([0-9]+\.[0-9]+\.[0-9]+)$|\1|p" | sort --version-sort | tail -n 1
          }
          {
            echo "DRIFTSIM_ETCD_VERSION=$(newest etcd-io/etcd v)"
            echo "DRIFTSIM_FLUX_VERSION=$(newest fluxcd/flux2 v)"
            echo "DRIFTSIM_KIND_VERSION=$(newest kubernetes-sigs/kind v)"
            echo "DRIFTSIM_KUSTOMIZE_VERSION=$(newest kubernetes-sigs/kustomize kustomize/v)"
            echo "DRIFTSIM_HELMFILE_VERSION=$(newest helmfile/helmfile v)"
            echo "KUBERNETES=$(newest kubernetes/kubernetes v)"
            echo "HELM=$(newest helm/helm v)"
            echo "ARGOCD=$(newest argoproj/argo-cd v)"
          } | tee --append "$GITHUB_ENV"
      - run: |
          cargo build --release --locked --bins
          echo "$PWD/target/release" >>"$GITHUB_PATH"
      - id: newest
        run: |
          versions=(--kubernetes "$KUBERNETES" --helm "$HELM" --argocd "$ARGOCD")
          driftsim run --quick --allow-exec --engine helm,argocd,flux "${versions[@]}"
          # No trial above needs kind or Helmfile.
          driftsim download "${versions[@]}"

  # All of CI, with the tests whose reason for being ignored starts with "nightly".
  slow-tests:
    uses: ./.github/workflows/ci.yml
    with:
      nightly: true

  # CI and the slow tests hold our models to these cases. This job holds the cases to the real programs.
  conformance:
    name: conformance of ${{ matrix.engine }}
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - engine: flux
            cases: flux::the_real_controllers
          - engine: helm-operator
            cases: helm_operator::real
    env:
      CASES: ${{ matrix.cases }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup update stable
      - uses: ./.github/actions/built
      - if: matrix.engine == 'helm-operator'
        env:
          GH_TOKEN: ${{ github.token }}
        working-directory: ${{ runner.temp }}
        run: |
          asset=helm-operator_linux_amd64
          gh release download v1.42.3 --repo operator-framework/operator-sdk --pattern "$asset" --pattern checksums.txt
          sha256sum --check --ignore-missing checksums.txt
          install "$asset" bin/helm-operator
      # One trial shows that the real programs start, and leaves Flux's in the cache for the cases.
      - id: real
        env:
          ENGINE: ${{ matrix.engine }}
        run: driftsim upgrade scenarios/selector-immutable/charts/from scenarios/selector-immutable/charts/to-fixed --engine "$ENGINE" --controllers real
      - shell: bash
        run: |
          cargo test --locked --test conformance "$CASES" -- --ignored | tee "$RUNNER_TEMP/cases"
          # A filter that matches no case must not pass.
          grep -qE '^test result: ok\. [1-9]' "$RUNNER_TEMP/cases"
