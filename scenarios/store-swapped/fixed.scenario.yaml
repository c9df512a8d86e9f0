version: 1
description: Version 2 keeps the store.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  gazette:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - uninstall
