version: 1
description: With a valid port name the first install succeeds, and the retries are never used.
matrix:
  engine: flux
releases:
  ledger:
    flux:
      install: {remediation: {retries: -1}}
steps:
  - install: charts/1.0.1
  - uninstall
