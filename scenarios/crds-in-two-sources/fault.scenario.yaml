version: 1
description: A chart and its CRD chart are two sources of one Application. Both ship the CRD, and one copy silently wins.
matrix:
  engine: [argocd]
  argocd: [3, "2.12"]
releases:
  gadget:
    argocd:
      sources:
        - chart: charts/gadget-crd
          helm: {valuesObject: {largestSize: 100}}
steps:
  - install: charts/gadget
expect:
  - check: ownership-conflict
    object: CustomResourceDefinition/gadgets.example.com
    message: [gadget/crds/gadget.yaml, gadget-crd/templates/gadget.yaml, size.maximum]
