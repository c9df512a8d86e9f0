# beacon.bundle is a git repository in one file; `git clone beacon.bundle` unpacks it.
version: 1
description: Tag v1.1.1 was cut after the chart was bumped.
matrix:
  engine: [helm]
images: [driftsim.invalid/stand-in]
releases:
  beacon:
steps:
  - install: git+./beacon.bundle#chart@v1.0.0
  - upgrade: '@v1.1.1'
  - uninstall
