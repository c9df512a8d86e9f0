version: 1
description: An ordinary Job keeps its name while its image changes, and the upgrade stops half applied.
matrix:
  engine: [helm]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  schema:
steps:
  - install: charts/from
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: failed-step
    object: Job/schema-migrate
    step: upgrade
    message:
      - 'immutable field'
      - 'containers[name=main].image'
      - 'updated ConfigMap/schema'
