version: 1
description: With unlimited retries, Flux installs and uninstalls for ever a chart whose Service is refused.
matrix:
  engine: flux
releases:
  ledger:
    flux:
      install: {remediation: {retries: -1}}
steps:
  - install: charts/1.0.0
  - uninstall
expect:
  - {check: endless-upgrade, object: Service/ledger, step: install, message: [uninstalling, http_api]}
