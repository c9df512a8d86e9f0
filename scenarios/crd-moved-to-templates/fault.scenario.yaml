version: 1
description: Version 2 moves a CRD from crds/ to templates/, and Helm refuses to adopt it.
matrix:
  engine: [helm, flux]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  tally:
steps:
  - install: charts/from
  - apply: objects.yaml
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: failed-step
    object: CustomResourceDefinition/counters.tally.example.test
    step: upgrade
    engine: helm
    message:
      - '(ownership)'
      - 'installed from `crds/`'
