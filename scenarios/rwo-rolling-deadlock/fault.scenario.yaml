version: 1
description: A rolling update starts the new pod while the old one holds their ReadWriteOnce claim.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
# The deadlock takes a second node, and kind has one.
cluster: local
releases:
  strongbox:
steps:
  - install: charts/from
  - upgrade: charts/to
  - uninstall
expect:
  - check: stuck-rollout
    object: Deployment/strongbox
    step: upgrade
    severity: warning
    message: 'holds the ReadWriteOnce'
