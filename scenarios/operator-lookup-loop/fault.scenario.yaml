version: 1
description: >-
  A Secret keeps its generated password with `lookup`. helm-operator's dry run cannot look anything up, so every pass
  sees a new password and upgrades, while the Secret and the operator's status never change.
matrix:
  engine: helm-operator
releases:
  ledger:
steps:
  - install: charts/ledger
  - uninstall
expect:
  - {check: endless-upgrade, severity: error, message: [lookup, data.password]}
