version: 1
description: Version 2 adds a container whose command is not in its image.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/nginx:1.22.1
releases:
  warden:
steps:
  - install: charts/from
  - upgrade: charts/to
expect:
  - check: stuck-rollout
    object: Deployment/warden
    step: upgrade
    message: 'executable file not found in $PATH'
