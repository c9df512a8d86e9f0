version: 1
description: A wrapper chart takes a new subchart that has renamed a key, and keeps the old key in its own values.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  depot:
steps:
  - install: charts/from
  - upgrade: charts/to
  - uninstall
expect:
  - check: ignored-values
    object: Release/depot
    step: upgrade
    message: 'probably courier.server.replicaCount'
