version: 1
description: A patch release merges two Deployments, renames the ServiceAccount and moves a values key.
matrix:
  engine: [helm]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  fleet:
steps:
  - install: {chart: charts/from, set: controller.clusterName=prod}
  - apply: objects.yaml
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: ignored-values
    object: Release/fleet
    step: upgrade
    message:
      - 'controller.clusterName decided'
      - 'probably clusterName'
  - check: broken-reference
    object: RoleBinding/installer-grant
    step: upgrade
    message:
      - 'ServiceAccount/fleet-controller'
