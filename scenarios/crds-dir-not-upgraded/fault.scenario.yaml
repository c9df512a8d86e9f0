version: 1
description: Version 2 adds a field to a CRD in crds/, which Helm never upgrades. Argo CD and Flux do.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  quota:
steps:
  - install: charts/from
  - apply: objects.yaml
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: stale-crd
    object: CustomResourceDefinition/budgets.quota.example.test
    step: upgrade
    engine: helm
    message:
      - 'lacks spec.ceiling'
      - 'crds/'
