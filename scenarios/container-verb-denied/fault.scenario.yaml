version: 1
description: The operator of version 2 lists ConfigMaps, which its Role does not allow. It retries, and stays ready.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/kubectl:1.34.3
releases:
  tally:
steps:
  - install: charts/from
  - upgrade: charts/to
expect:
  - check: denied-request
    object: Deployment/tally
    step: upgrade
    severity: warning
    message: 'configmaps'
