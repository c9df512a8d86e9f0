version: 1
description: >-
  An ignore rule leaves the Job out. An edit of the ConfigMap is undone under `enabled`,
  and stays under `warn` and `disabled`.
matrix:
  engine: flux
images: [driftsim.invalid/stand-in]
releases:
  almanac:
    flux:
      driftDetection:
        ignore: [{paths: [""], target: {kind: Job}}]
steps:
  - install: {name: enabled, chart: charts/1.0.0, flux: {driftDetection: {mode: enabled}}}
  - drift: {object: ConfigMap/almanac, merge: {data: {calendar: solar}}}
  - assert: {object: ConfigMap/almanac, fields: {data.calendar: lunar}}
  - assert: {object: Job/seed, absent: true}
  - upgrade: {name: warn, flux: {driftDetection: {mode: warn}}}
  - drift: {object: ConfigMap/almanac, merge: {data: {calendar: solar}}}
  - assert: {object: ConfigMap/almanac, fields: {data.calendar: solar}}
  - upgrade: {name: disabled}
  - drift: {object: ConfigMap/almanac, merge: {data: {calendar: fiscal}}}
  - assert: {object: ConfigMap/almanac, fields: {data.calendar: fiscal}}
