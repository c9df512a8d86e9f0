version: 1
description: The value moves together with the chart.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  courier:
steps:
  - install: {chart: charts/from, values: {replicaCount: 3}}
  - upgrade: {chart: charts/to, values: {server: {replicaCount: 3}}}
  - assert: {object: Deployment/courier, fields: {spec.replicas: 3}}
  - uninstall
