version: 1
description: Version 2 adds a database. The app exits until that is up and then recovers, which is no fault.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/postgres:16.14
releases:
  lodge:
steps:
  - install: charts/from
  - upgrade: charts/to
