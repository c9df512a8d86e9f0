version: 1
description: Version 2 sets replicas beside an autoscaler, and each undoes the other.
matrix:
  engine: [helm, argocd]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  shop:
steps:
  - install: charts/from
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: ownership-conflict
    object: Deployment/shop
    step: upgrade
    message:
      - 'HorizontalPodAutoscaler/shop'
      - 'spec.replicas'
