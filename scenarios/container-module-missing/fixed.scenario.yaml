version: 1
description: The image is still the variant with the module.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/nginx:1.22.1-stream
releases:
  atlas:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
