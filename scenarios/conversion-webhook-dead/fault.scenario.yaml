version: 1
description: Version 2 adds a storage version whose conversion webhook names a Service that the chart does not ship.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  locker:
steps:
  - install: charts/from
  - apply: objects.yaml
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: unreachable-webhook
    object: CustomResourceDefinition/drawers.locker.example.test
    step: upgrade
    message:
      - 'Service locker/locker-convert, which does not exist'
      - 'Listing Drawer objects in v1 fails'
