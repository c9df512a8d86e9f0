version: 1
description: Version 2 binds the role to a new account, and leaves the pods on the old one.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  clerk:
steps:
  - install: charts/from
  - upgrade: charts/to
  - uninstall
expect:
  - check: broken-reference
    object: Deployment/clerk
    step: upgrade
    severity: warning
    message: 'which loses Role/clerk'
