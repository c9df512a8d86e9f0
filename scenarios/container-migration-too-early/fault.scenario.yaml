version: 1
description: A pre-upgrade migration needs PostgreSQL 17, which the same release brings only after the hook.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/postgres:16.14
  - driftsim.invalid/programs/postgres:17.10
releases:
  gauge:
steps:
  - install: charts/from
  - upgrade: charts/to
expect:
  - check: failed-step
    object: Job/gauge-migrate
    step: upgrade
    message: 'function json_value(jsonb, unknown) does not exist'
