version: 1
description: With skipCrds on the main chart, only the CRD chart ships the CRD.
matrix:
  engine: [argocd]
  argocd: [3, "2.12"]
releases:
  gadget:
    argocd:
      source:
        helm: {skipCrds: true}
      sources:
        - chart: charts/gadget-crd
          helm: {valuesObject: {largestSize: 100}}
steps:
  - install: charts/gadget
  - assert:
      object: CustomResourceDefinition/gadgets.example.com
      fields:
        spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.size.maximum: 100
