version: 1
description: A claim is a hook, so every upgrade replaces it with an empty one.
matrix:
  engine: [helm]
  helm: [3, 4]
releases:
  ledger:
steps:
  - install: charts/from
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: delete-recreate
    object: PersistentVolumeClaim/ledger
    step: upgrade
    severity: error
    message:
      - 'helm.sh/hook: pre-install,pre-upgrade'
      - 'does not hold the old one''s data'
