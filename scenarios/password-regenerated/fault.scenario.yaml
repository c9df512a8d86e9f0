version: 1
description: The Secret uses randAlphaNum, so each upgrade replaces the password.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  broker:
steps:
  - install: charts/from
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: data-loss
    object: Secret/broker
    step: upgrade
    message:
      - 'regenerated data.password'
