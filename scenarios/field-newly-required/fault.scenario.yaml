version: 1
description: Version 2 requires a field that old objects lack and forbids editing their spec, so they can never be made valid.
matrix:
  engine: [helm]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  fleet:
steps:
  - install: charts/from
  - apply: objects.yaml
  - upgrade: charts/to
expect:
  - check: breaking-crd
    object: CustomResourceDefinition/claims.fleet.example.test
    step: upgrade
    severity: error
    message:
      - 'spec.class is now required'
      - 'Claim/node-a'
