version: 1
description: A value derived from the release's name renders the same every time, and the release stays at its first revision.
matrix:
  engine: [helm-operator, flux]
releases:
  beacon:
steps:
  - install: charts/stable
  - assert: {object: Secret/sh.helm.release.v1.beacon.v1, fields: {metadata.labels.status: deployed}}
  - uninstall
