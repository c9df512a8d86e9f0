version: 1
description: Version 2 adds a webhook that guards its own Deployment, so it cannot be rolled back while that Deployment is down.
matrix:
  engine: [helm]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  warden:
steps:
  - install: charts/from
  - upgrade: charts/to
  - outage: Deployment/warden
  - rollback
  - uninstall
expect:
  - check: failed-step
    object: Deployment/warden
    step: rollback
    message:
      - '(webhook)'
      - 'ValidatingWebhookConfiguration/warden'
      - 'could not be reached'
