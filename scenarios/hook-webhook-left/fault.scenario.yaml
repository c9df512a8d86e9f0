version: 1
description: Version 1 creates its webhook configuration as a hook, so it stays when version 2 drops the webhook and its server.
matrix:
  engine: [helm, argocd, flux]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  porter:
steps:
  - install: charts/from
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: leaked-webhook
    object: ValidatingWebhookConfiguration/porter
    step: upgrade
    message:
      - 'It is a hook (`helm.sh/hook'
      - 'Service/porter, which is gone'
