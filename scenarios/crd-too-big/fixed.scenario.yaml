version: 1
description: The large CRD asks Argo CD for server-side apply.
matrix:
  engine: [argocd, helm]
  helm: [3, 4]
releases:
  atlas:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - upgrade: {name: repeat}
  - uninstall
