version: 1
description: Version 2 keeps the image.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  forum:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - uninstall
