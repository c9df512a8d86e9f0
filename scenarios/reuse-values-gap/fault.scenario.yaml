version: 1
description: An upgrade that reuses its values goes without a new default, so an option comes out empty.
matrix:
  engine: [helm]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  beacon:
steps:
  - install: charts/from
  - upgrade: {chart: charts/to, helm: {reuseValues: true}}
  - uninstall
expect:
  - check: ignored-values
    object: Deployment/beacon
    step: upgrade
    severity: warning
    message: '`--level=` for `--level=2`'
