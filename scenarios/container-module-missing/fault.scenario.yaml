version: 1
description: Version 2 moves to a smaller image, which lacks the module that its configuration loads.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/nginx:1.22.1
  - driftsim.invalid/programs/nginx:1.22.1-stream
releases:
  atlas:
steps:
  - install: charts/from
  - upgrade: charts/to
expect:
  - check: stuck-rollout
    object: Deployment/atlas
    step: upgrade
    message: 'dlopen() "/usr/lib/nginx/modules/ngx_stream_module.so" failed'
