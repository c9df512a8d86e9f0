version: 1
description: Version 2 stops shipping a CRD that is marked to be kept, so it stays with nobody to look after it.
matrix:
  engine: [helm]
  helm: [3, 4]
releases:
  depot:
steps:
  - install: charts/from
  - apply: objects.yaml
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: orphaned-crd
    object: CustomResourceDefinition/parcels.depot.example.test
    step: upgrade
    severity: error
    message:
      - 'helm.sh/resource-policy: keep'
      - 'Parcel/books'
