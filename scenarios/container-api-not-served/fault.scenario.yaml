version: 1
description: The operator of version 2 asks for policy/v1beta1, which is not served, and exits.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/kubectl:1.34.3
releases:
  steward:
steps:
  - install: charts/from
  - upgrade: charts/to
expect:
  - check: denied-request
    object: Deployment/steward
    step: upgrade
    severity: error
    message: ['`poddisruptionbudgets` in `policy/v1beta1`', 'the server could not find the requested resource']
