version: 1
description: The upgrade takes the new defaults.
matrix:
  engine: [helm]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  beacon:
steps:
  - install: charts/from
  - upgrade: {chart: charts/to, helm: {resetThenReuseValues: true}}
  - uninstall
