version: 1
description: The claim is an ordinary template, and keeps its data.
matrix:
  engine: [helm]
  helm: [3, 4]
releases:
  ledger:
steps:
  - install: charts/from-fixed
  - upgrade: charts/to-fixed
  - upgrade: {name: repeat}
  - uninstall
