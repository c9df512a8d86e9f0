version: 1
description: The workload that needs a cloud still crashes, and the other gains a plugin that its CoreDNS has.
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
  - upgrade: charts/to-fixed
