version: 1
description: Version 2 points the application at another store, which starts empty.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  gazette:
steps:
  - install: charts/from
  - upgrade: charts/to
  - uninstall
expect:
  - check: data-loss
    object: PersistentVolumeClaim/data-shelf-0
    step: upgrade
    severity: warning
    message: 'replaces StatefulSet/shelf with StatefulSet/cabinet'
