version: 1
description: A hook copies a shell into an image whose C library is too old for it.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/kubectl:1.34.3
  - driftsim.invalid/programs/nginx:1.22.1
  - driftsim.invalid/programs/toolbox:bookworm
  - driftsim.invalid/programs/toolbox:trixie
releases:
  strongbox:
steps:
  - install: charts/from
  - upgrade: charts/to
expect:
  - check: failed-step
    object: Job/strongbox-schemas
    step: upgrade
    message: 'version `GLIBC_2.38'' not found'
