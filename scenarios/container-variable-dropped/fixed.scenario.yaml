version: 1
description: The variable stays.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/postgres:16.14
releases:
  rota:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
