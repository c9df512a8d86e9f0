version: 1
description: Version 2 adds a label to the Deployment's selector, which cannot change.
matrix:
  engine: [helm, argocd, flux]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  kiosk:
steps:
  - install: charts/from
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: failed-step
    object: Deployment/kiosk
    step: upgrade
    message:
      - 'immutable field'
      - 'spec.selector.matchLabels.component'
