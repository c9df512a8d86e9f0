version: 1
description: With unlimited retries, Flux upgrades and rolls back for ever a chart that changes a selector.
matrix:
  engine: flux
images: [driftsim.invalid/stand-in]
releases:
  relay:
    flux:
      upgrade: {remediation: {retries: -1}}
steps:
  - install: charts/1.0.0
  - upgrade: charts/2.0.0
  - uninstall
expect:
  - {check: endless-upgrade, object: Deployment/relay, step: upgrade, message: [rolling back, immutable]}
