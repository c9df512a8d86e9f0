version: 1
description: The probe moves with the page.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/nginx:1.22.1
releases:
  beacon:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
