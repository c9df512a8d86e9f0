# Tests a chart in any public repository against its released versions, before it is tagged.
# A chart's own repository uses the action directly: see docs/guides/github.md.
name: Release gate

on:
  workflow_dispatch:
    inputs:
      repository:
        description: The chart's repository, as OWNER/NAME
        required: true
      ref:
        description: The branch or commit to be released (default is the main branch)
      chart:
        description: The chart's folder in it
        required: true
      from:
        description: Where its releases are, as oci://HOST/PATH/CHART or https://HOST/REPO#CHART (default is its git tags)
      engine:
        description: The engines
        default: helm,argocd,flux

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/checkout@v7
        with:
          repository: ${{ inputs.repository }}
          ref: ${{ inputs.ref }}
          path: candidate
          # The releases are found by their tags.
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/driftsim
        with:
          path: candidate/${{ inputs.chart }}
          engine: ${{ inputs.engine }}
          args: ${{ inputs.from && format('--from={0}', inputs.from) || '' }}
