version: 1
description: The webhook leaves its own namespace alone, so the rollback gets through the outage.
matrix:
  engine: [helm]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  warden:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - outage: Deployment/warden
  - rollback
  - uninstall
