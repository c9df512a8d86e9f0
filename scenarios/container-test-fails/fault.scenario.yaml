version: 1
description: Version 2 drops a path that the chart's test asks for.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/busybox:1.35.0
  - driftsim.invalid/programs/nginx:1.22.1
releases:
  almanac:
steps:
  - install: charts/from
  - upgrade: charts/to
  - test
expect:
  - check: failed-step
    object: Pod/almanac-test
    step: test
    message: '404 Not Found'
