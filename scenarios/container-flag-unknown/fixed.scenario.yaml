version: 1
description: The flag is passed only to an image that knows it.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/traefik:2.11.2
releases:
  ferry:
steps:
  - install: {chart: charts/from, values: {image: {tag: 2.11.2}}}
  - upgrade: charts/to-fixed
