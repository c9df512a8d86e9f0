version: 1
description: The Role gains the verb.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/kubectl:1.34.3
releases:
  tally:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
