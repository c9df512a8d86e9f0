version: 1
description: Version 2 gives a ClusterRole one fixed name, so two releases claim it.
matrix:
  engine: [helm, argocd]
  helm: [3, 4]
releases:
  scout:
  scout-b:
steps:
  - install: {release: scout, chart: charts/from}
  - install: {release: scout-b, chart: charts/from}
  - upgrade: {release: scout, chart: charts/to}
  - upgrade: {release: scout-b, chart: charts/to}
  - uninstall: scout
  - uninstall: scout-b
expect:
  - check: failed-step
    object: ClusterRole/node-reader
    step: upgrade-2
    engine: helm
    message:
      - '(ownership)'
      - 'belongs to release scout'
  - check: ownership-conflict
    object: ClusterRole/node-reader
    step: upgrade-2
    engine: [argocd]
    message:
      - 'Releases scout and scout-b'
      - 'metadata.labels.release'
