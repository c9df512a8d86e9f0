version: 1
description: With a dry run on the server, `lookup` finds the Secret and the release stays at its first revision.
matrix:
  engine: helm-operator
releases:
  ledger:
    helmOperator: {dryRunOption: server}
steps:
  - install: charts/ledger
  - assert: {object: Secret/sh.helm.release.v1.ledger.v1, fields: {metadata.labels.status: deployed}}
  - uninstall
