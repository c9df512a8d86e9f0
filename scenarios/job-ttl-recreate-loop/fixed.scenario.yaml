version: 1
description: The Job has no time to live, so it stays and runs once.
matrix:
  engine: [helm, argocd]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  seeder:
steps:
  - install: charts/from
  - upgrade: charts/to-fixed
  - upgrade: {name: repeat}
  - uninstall
