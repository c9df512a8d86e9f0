version: 1
description: Version 2 gives the Ingress another name, so a second one claims the host before the first goes.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  stall:
steps:
  - install: charts/from
  - upgrade: charts/to
  - uninstall
expect:
  - check: downtime
    object: Ingress/stall
    step: upgrade
    severity: warning
    message: 'Ingress/stall-http takes the place'
