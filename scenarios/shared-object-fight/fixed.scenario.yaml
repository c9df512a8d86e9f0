version: 1
description: The ClusterRole's name keeps the release's name in it.
matrix:
  engine: [helm, argocd]
  helm: [3, 4]
releases:
  scout:
  scout-b:
steps:
  - install: {release: scout, chart: charts/from}
  - install: {release: scout-b, chart: charts/from}
  - upgrade: {release: scout, chart: charts/to-fixed}
  - upgrade: {release: scout-b, chart: charts/to-fixed}
  - uninstall: scout
  - uninstall: scout-b
