version: 1
description: The Deployments are merged, but the account keeps its name and the old key is still read.
matrix:
  engine: [helm]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  fleet:
steps:
  - install: {chart: charts/from, set: controller.clusterName=prod}
  - apply: objects.yaml
  - upgrade: charts/to-fixed
  - upgrade: {name: repeat}
  - uninstall
