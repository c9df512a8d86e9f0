version: 1
description: Version 2 adds an ordinary Job that Kubernetes deletes when it has finished, so the engine runs it again.
matrix:
  engine: [helm, argocd]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  seeder:
steps:
  - install: charts/from
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: delete-recreate
    object: Job/seeder-load
    step: upgrade
    engine: argocd
    severity: error
    message:
      - 'ttlSecondsAfterFinished'
      - 'creates it again by itself'
  - check: delete-recreate
    object: Job/seeder-load
    step: upgrade
    engine: helm
    severity: warning
    message:
      - 'ttlSecondsAfterFinished'
      - 'whenever the release is delivered'
