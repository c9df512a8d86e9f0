version: 1
description: Version 2 moves the health page, and the readiness probe still asks for the old path.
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
  - upgrade: charts/to
expect:
  - check: stuck-rollout
    object: Deployment/beacon
    step: upgrade
    message: 'statuscode: 404'
