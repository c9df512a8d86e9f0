version: 1
description: >-
  Version 2 changes one CRD in crds/ and adds another. Applied on the client, `Skip` does neither,
  `Create` only adds, and only `CreateReplace` updates.
matrix:
  engine: flux
releases:
  garden:
    flux:
      install: {serverSideApply: false}
steps:
  - install: charts/1.0.0
  - upgrade: {name: skip, chart: charts/2.0.0, flux: {upgrade: {crds: Skip}}}
  - assert: {object: CustomResourceDefinition/ponds.garden.example.test, absent: true}
  # A new policy alone upgrades nothing, so each step also changes a value.
  - upgrade: {name: create, values: {season: summer}, flux: {upgrade: {crds: Create}}}
  - assert: {object: CustomResourceDefinition/ponds.garden.example.test}
  - assert:
      object: CustomResourceDefinition/beds.garden.example.test
      fields: {"spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.soil": null}
  - upgrade: {name: create-replace, values: {season: autumn}, flux: {upgrade: {crds: CreateReplace}}}
  - assert:
      object: CustomResourceDefinition/beds.garden.example.test
      fields: {"spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.soil.type": string}
expect:
  - {check: stale-crd, object: CustomResourceDefinition/beds.garden.example.test, step: skip, message: soil}
  - {check: stale-crd, object: CustomResourceDefinition/ponds.garden.example.test, step: skip, message: not in the cluster}
