version: 1
description: The Job's name carries the version, so each version gets a new Job.
matrix:
  engine: [helm]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  schema:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - upgrade: {name: repeat}
  - uninstall
