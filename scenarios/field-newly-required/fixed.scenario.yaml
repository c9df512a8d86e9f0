version: 1
description: The new field has a default, so old objects stay valid and their finalizer can be removed.
matrix:
  engine: [helm]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  fleet:
steps:
  - install: charts/from
  - apply: objects.yaml
  - upgrade: charts/to-fixed
  - patch: {object: Claim/node-a, merge: {metadata: {finalizers: null}}}
  - delete: Claim/node-a
