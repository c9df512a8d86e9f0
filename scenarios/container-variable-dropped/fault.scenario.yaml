version: 1
description: Version 2 stops setting PGHOST, which the program still needs.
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
  - upgrade: charts/to
expect:
  - check: stuck-rollout
    object: Deployment/rota
    step: upgrade
    message: 'connection to server on socket "/tmp/.s.PGSQL.5432" failed'
