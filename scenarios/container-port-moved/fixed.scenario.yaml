version: 1
description: The container's named port moves with the program.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/nginx:1.22.1
releases:
  kiosk:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
