version: 1
description: The operator keeps to policy/v1.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/kubectl:1.34.3
releases:
  steward:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
