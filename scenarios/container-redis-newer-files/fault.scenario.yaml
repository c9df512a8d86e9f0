version: 1
description: Version 2 goes back to Redis 7.2, the last under the BSD licence, which cannot read the files of Redis 7.4.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/redis:7.2.11
  - driftsim.invalid/programs/redis:7.4.7
releases:
  pager:
steps:
  - install: charts/from
  - upgrade: charts/to
expect:
  - check: stuck-rollout
    object: StatefulSet/pager-queue
    step: upgrade
    message: 'Can''t handle RDB format version 12'
