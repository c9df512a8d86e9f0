version: 1
description: The webhook configuration is an ordinary template, so the upgrade removes it with its server.
matrix:
  engine: [helm, argocd, flux]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  porter:
steps:
  - install: charts/from-fixed
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
