version: 1
description: One workload needs a cloud and crashes in both versions. The upgrade breaks the other, with a plugin that its CoreDNS lacks.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/busybox:1.35.0
  - driftsim.invalid/programs/coredns:1.8.4
releases:
  atoll:
steps:
  - install: charts/from
  - upgrade: charts/to
expect:
  - check: stuck-rollout
    object: Deployment/atoll-dns
    step: upgrade
    severity: error
    message: 'Unknown directive ''view'''
