version: 1
description: The server restarts with a new setting, and stays at Redis 7.4.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/redis:7.4.7
releases:
  pager:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
