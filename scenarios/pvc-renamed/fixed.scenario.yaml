version: 1
description: The claim keeps its name.
matrix:
  engine: [helm]
  helm: [3]
releases:
  album:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - upgrade: {name: repeat}
  - uninstall
