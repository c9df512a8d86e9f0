version: 1
description: >-
  helm-operator upgrades whenever a fresh rendering differs from the deployed one, so a random value makes a new
  revision in every pass. Flux compares the chart and the values instead, and rests.
matrix:
  engine: [helm-operator, flux]
releases:
  beacon:
steps:
  - install: charts/random
  - uninstall
expect:
  - {check: endless-upgrade, object: ConfigMap/beacon, engine: helm-operator, severity: error, message: data.instance}
  - {check: endless-upgrade, object: ConfigMap/beacon, engine: flux, severity: warning, message: data.instance}
