version: 1
description: The annotation is a checksum of the configuration, and changes only with it.
matrix:
  engine: [helm, argocd]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  ticker:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - upgrade: {name: repeat}
  - uninstall
