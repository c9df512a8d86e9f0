version: 1
description: Version 2 changes the Service's selector to a label that no pod has.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  portal:
steps:
  - install: charts/from
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: broken-reference
    object: Service/portal
    step: upgrade
    message:
      - 'matches no pod'
      - 'It was {"app":"portal","role":"frontend"}'
