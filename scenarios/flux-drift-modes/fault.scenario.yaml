version: 1
description: >-
  A Job deletes itself when it is done. To Flux that is drift: `disabled` passes it over, `warn` reports it,
  and `enabled` creates the Job again on every pass.
matrix:
  engine: flux
images: [driftsim.invalid/stand-in]
releases:
  almanac:
steps:
  - install: {name: disabled, chart: charts/1.0.0}
  - upgrade: {name: warn, flux: {driftDetection: {mode: warn}}}
  - assert: {object: Job/seed, absent: true}
  - upgrade: {name: enabled, flux: {driftDetection: {mode: enabled}}}
expect:
  - {check: delete-recreate, object: Job/seed, step: enabled, message: ttlSecondsAfterFinished}
