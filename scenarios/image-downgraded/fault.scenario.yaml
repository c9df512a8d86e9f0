version: 1
description: Version 2 of the chart takes its image back to version 1.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  forum:
steps:
  - install: charts/from
  - upgrade: charts/to
  - uninstall
expect:
  - check: version-mismatch
    object: Deployment/forum
    step: upgrade
    severity: warning
    message: 'from 2.0.0 down to 1.0.0'
