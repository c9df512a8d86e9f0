version: 1
description: The template leaves caBundle out, so the injected one survives.
matrix:
  engine: [helm]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  inspector:
steps:
  - install: charts/from
  - apply: {file: objects.yaml, serverSide: true, fieldManager: injector}
  - upgrade: charts/to-fixed
  - upgrade: {name: repeat}
  - uninstall
