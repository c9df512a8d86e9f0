version: 1
description: A value moves to the key of version 2 while the release stays on version 1, and three replicas become one.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  courier:
steps:
  - install: {chart: charts/from, values: {replicaCount: 3}}
  - upgrade: {chart: charts/from, values: {server: {replicaCount: 3}}}
  - uninstall
expect:
  - check: ignored-values
    object: Release/courier
    step: upgrade
    message: 'drops replicaCount, which decided spec.replicas'
