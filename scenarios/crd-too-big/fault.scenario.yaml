version: 1
description: Version 2 grows a CRD beyond what Argo CD's client-side apply can copy into an annotation.
matrix:
  engine: [argocd, helm]
  helm: [3, 4]
releases:
  atlas:
steps:
  - install: charts/from
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: failed-step
    object: CustomResourceDefinition/maps.atlas.example.test
    step: upgrade
    engine: argocd
    message:
      - 'too large'
      - 'Client-side apply'
      - 'updated ConfigMap/atlas'
