version: 1
description: The new label goes on the pods only, so the first upgrade succeeds.
matrix:
  engine: flux
images: [driftsim.invalid/stand-in]
releases:
  relay:
    flux:
      upgrade: {remediation: {retries: -1}}
steps:
  - install: charts/1.0.0
  - upgrade: charts/2.0.1
  - uninstall
