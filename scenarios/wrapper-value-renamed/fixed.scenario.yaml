version: 1
description: The wrapper chart moves its value to the new key.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  depot:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - assert: {object: Deployment/courier, fields: {spec.replicas: 3}}
  - uninstall
