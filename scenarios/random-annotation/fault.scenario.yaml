version: 1
description: Version 2 restarts its pods with a random annotation, so no two renderings are alike.
matrix:
  engine: [helm, argocd]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  ticker:
steps:
  - install: charts/from
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: endless-upgrade
    object: Deployment/ticker
    step: upgrade
    severity: warning
    message:
      - 'spec.template.metadata.annotations.rollme'
      - 'does not loop by itself'
