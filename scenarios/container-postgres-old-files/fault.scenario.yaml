version: 1
description: Version 2 starts PostgreSQL 17 on the files of PostgreSQL 16.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/postgres:16.14
  - driftsim.invalid/programs/postgres:17.10
releases:
  daybook:
steps:
  - install: charts/from
  - upgrade: charts/to
expect:
  - check: stuck-rollout
    object: StatefulSet/daybook-db
    step: upgrade
    message: 'database files are incompatible with server'
