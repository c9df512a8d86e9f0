# beacon.bundle is a git repository in one file; `git clone beacon.bundle` unpacks it.
version: 1
description: Tag v1.1.0 was cut before the chart was bumped, so it holds version 1.0.0.
matrix:
  engine: [helm]
images: [driftsim.invalid/stand-in]
releases:
  beacon:
steps:
  - install: git+./beacon.bundle#chart@v1.0.0
  - upgrade: '@v1.1.0'
  - uninstall
expect:
  - check: version-mismatch
    object: Release/beacon
    step: upgrade
    message: 'Tag v1.1.0 of beacon holds chart version 1.0.0, app version 1.0.0 and images tagged 1.0.0'
