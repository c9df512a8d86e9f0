# Runs scenarios in shards and merges the results.
# The caller has uploaded driftsim and stand_in as the artifact `driftsim`.
name: Suite

on:
  workflow_call:
    inputs:
      name:
        description: Tells this suite's artifacts and earlier results from those of others
        type: string
        required: true
      select:
        description: The arguments that choose the trials, split at spaces
        type: string
        required: true
      flags:
        description: More arguments for `driftsim run`, split at spaces
        type: string
        default: ""
      shards:
        description: The most jobs to use
        type: number
        required: true
      wait-scale:
        description: The factor for driftsim's short waits
        type: string
        default: "1"

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  SELECT: ${{ inputs.select }}

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      matrix: ${{ steps.list.outputs.matrix }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/built
      - id: list
        env:
          SHARDS: ${{ inputs.shards }}
        run: |
          read -ra select <<<"$SELECT"
          matrix=$(driftsim list "${select[@]}" --format github-matrix --shards "$SHARDS")
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"

  shard:
    name: shard ${{ matrix.shard }}
    needs: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      DRIFTSIM_WAIT_SCALE: ${{ inputs.wait-scale }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/built
      - uses: actions/cache@v5
        with:
          path: ~/.cache/driftsim
          key: programs-${{ inputs.name }}-${{ hashFiles('harness/host/src/programs/pins.json') }}
      - uses: mamba-org/setup-micromamba@v3
        if: contains(inputs.select, '--cluster kind')
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - name: Build the images that the bundled charts run
        if: contains(inputs.select, '--cluster kind')
        run: |
          STAND_IN=$(command -v stand_in) tools/kind/stand-in
          sudo apt-get update -qq
          sudo apt-get install -y -qq mmdebstrap debian-archive-keyring
          sudo env "PATH=$RUNNER_TEMP/bin:$PATH" tools/kind/programs
      - id: run
        env:
          FLAGS: ${{ inputs.flags }}
          SHARD: ${{ matrix.shard }}
        run: |
          read -ra arguments <<<"$SELECT $FLAGS"
          driftsim run "${arguments[@]}" --shard "$SHARD" --out shard --no-github
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: shard.${{ inputs.name }}.${{ matrix.id }}
          path: shard
          retention-days: 14
          overwrite: true

  merge:
    needs: [plan, shard]
    # Also when shards have failed or are lost: that is what it reports.
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/built
      - uses: actions/download-artifact@v8
        with:
          pattern: shard.${{ inputs.name }}.*
          path: shards
      - name: Fetch the previous night's result
        uses: actions/cache/restore@v5
        with:
          path: merged/report.json
          key: result.${{ inputs.name }}.${{ github.run_id }}.${{ github.run_attempt }}
          restore-keys: result.${{ inputs.name }}.
      - id: merge
        run: |
          against=()
          if [ -f merged/report.json ]; then
            mv merged/report.json previous.json
            against=(--against previous.json)
          fi
          driftsim merge shards "${against[@]}" --out merged
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() && hashFiles('merged/report.json') != '' }}
        with:
          path: merged/report.json
          key: result.${{ inputs.name }}.${{ github.run_id }}.${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report.${{ inputs.name }}
          path: merged
          overwrite: true
