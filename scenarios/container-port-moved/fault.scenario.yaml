version: 1
description: Version 2 listens on another port than its Service's. The probe has a port of its own, so the pod is ready.
tags: [containers]
cluster: kind
matrix:
  engine: [helm]
  helm: [3]
images:
  - driftsim.invalid/programs/nginx:1.22.1
releases:
  kiosk:
steps:
  - install: charts/from
  - upgrade: charts/to
expect:
  - check: downtime
    object: Service/kiosk
    step: upgrade
