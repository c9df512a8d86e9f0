version: 1
description: The new label goes on the pods only, and the selector stays as it was.
matrix:
  engine: [helm, argocd, flux]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  kiosk:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - upgrade: {name: repeat}
  - uninstall
