version: 1
description: The new container has the image that holds its command.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/nginx:1.22.1
  - driftsim.invalid/programs/redis:7.4.7
releases:
  warden:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
