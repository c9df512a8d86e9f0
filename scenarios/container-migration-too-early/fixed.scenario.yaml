version: 1
description: The migration is a post-upgrade hook, which retries until the new server answers.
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
  - upgrade: charts/to-fixed
