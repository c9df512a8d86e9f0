version: 1
description: The old path is served beside the new one.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/busybox:1.35.0
  - driftsim.invalid/programs/nginx:1.22.1
releases:
  almanac:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - test
