version: 1
description: Version 2 renames the PersistentVolumeClaim, so the old one is deleted with its data.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  album:
steps:
  - install: charts/from
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: data-loss
    object: PersistentVolumeClaim/album
    step: upgrade
    message:
      - 'no longer renders it'
      - 'PersistentVolumeClaim/album-data starts empty'
