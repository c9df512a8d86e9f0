version: 1
description: Version 2 keeps the name of the Ingress.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  stall:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - uninstall
