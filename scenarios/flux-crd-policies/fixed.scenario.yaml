version: 1
description: With `CreateReplace` from the start, the upgrade changes one CRD and adds the other.
matrix:
  engine: flux
releases:
  garden:
    flux:
      install: {serverSideApply: false}
      upgrade: {crds: CreateReplace}
steps:
  - install: charts/1.0.0
  - upgrade: charts/2.0.0
  - assert: {object: CustomResourceDefinition/*.garden.example.test, count: 2}
