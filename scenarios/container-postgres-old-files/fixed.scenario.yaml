version: 1
description: The server restarts with a new setting, and keeps its major version.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/postgres:16.14
releases:
  daybook:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
