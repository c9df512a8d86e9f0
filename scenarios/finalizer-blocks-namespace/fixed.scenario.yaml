version: 1
description: The object has no finalizer, so it goes with the release.
matrix:
  engine: [helm, argocd, flux]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  mesh:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - upgrade: {name: repeat}
  - uninstall
