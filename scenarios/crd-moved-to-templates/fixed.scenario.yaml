version: 1
description: The CRD stays in crds/.
matrix:
  engine: [helm, flux]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  tally:
steps:
  - install: charts/from
  - apply: objects.yaml
  - upgrade: charts/to-fixed
  - upgrade: {name: repeat}
  - uninstall
