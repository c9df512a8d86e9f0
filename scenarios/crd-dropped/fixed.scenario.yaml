version: 1
description: Version 2 still ships the CRD, marked as deprecated.
matrix:
  engine: [helm]
  helm: [3, 4]
releases:
  depot:
steps:
  - install: charts/from
  - apply: objects.yaml
  - upgrade: charts/to-fixed
  - upgrade: {name: repeat}
  - uninstall
