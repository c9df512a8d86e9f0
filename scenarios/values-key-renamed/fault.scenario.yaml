version: 1
description: Version 2 renames replicaCount to server.replicas, and three replicas silently become one.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  mailer:
steps:
  - install: {chart: charts/from, valuesFiles: values.yaml}
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: ignored-values
    object: Release/mailer
    step: upgrade
    message:
      - 'replicaCount decided spec.replicas of Deployment/mailer'
      - 'probably server.replicas'
