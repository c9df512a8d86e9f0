version: 1
description: Version 1 already uses the API version that stays.
matrix:
  engine: [helm, flux]
  helm: [3, 4]
releases:
  router:
steps:
  - install: charts/from-fixed
  - apply: objects.yaml
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
