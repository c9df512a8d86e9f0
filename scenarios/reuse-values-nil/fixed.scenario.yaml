version: 1
description: The template copes with the missing key.
matrix:
  engine: [helm]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  cache:
steps:
  - install: {chart: charts/from, valuesFiles: values.yaml}
  - upgrade: {chart: charts/to-fixed, helm: {reuseValues: true}}
  - uninstall
