version: 1
description: Version 2 moves the pods to the new account too.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  clerk:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - uninstall
