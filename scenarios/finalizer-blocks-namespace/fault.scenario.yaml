version: 1
description: Version 2 ships an object with a finalizer beside its operator, and the uninstall removes both at once.
matrix:
  engine: [helm, argocd, flux]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  mesh:
steps:
  - install: charts/from
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: stuck-deletion
    object: Fabric/main
    step: uninstall
    message:
      - 'mesh.example.test/cleanup'
      - 'gone with Deployment/mesh'
      - 'Namespace/mesh'
