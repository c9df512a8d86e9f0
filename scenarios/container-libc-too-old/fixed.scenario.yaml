version: 1
description: The shell comes from an image with the same C library.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/kubectl:1.34.3
  - driftsim.invalid/programs/nginx:1.22.1
  - driftsim.invalid/programs/toolbox:bookworm
releases:
  strongbox:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
