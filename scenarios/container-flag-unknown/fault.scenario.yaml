version: 1
description: The user pins Traefik 2, and version 2 of the chart passes a flag that only Traefik 3 knows.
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
  - upgrade: charts/to
expect:
  - check: stuck-rollout
    object: Deployment/ferry
    step: upgrade
    message: 'field not found, node: core'
