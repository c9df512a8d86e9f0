version: 1
description: Version 2 reads a new nested default, which --reuse-values leaves out.
matrix:
  engine: [helm]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  cache:
steps:
  - install: {chart: charts/from, valuesFiles: values.yaml}
  - upgrade: {chart: charts/to, helm: {reuseValues: true}}
  - uninstall
expect:
  - check: failed-step
    object: Release/cache
    step: upgrade
    message:
      - 'render error'
      - 'cache/templates/deployment.yaml'
      - '.Values.metrics.port'
