version: 1
description: Version 2 renders an empty caBundle over the one that an injector wrote.
matrix:
  engine: [helm]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  inspector:
steps:
  - install: charts/from
  - apply: {file: objects.yaml, serverSide: true, fieldManager: injector}
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: unreachable-webhook
    object: ValidatingWebhookConfiguration/inspector
    step: upgrade
    helm: 3
    message:
      - 'emptied'
      - 'clientConfig.caBundle'
      - 'injector had injected'
  - check: failed-step
    object: ValidatingWebhookConfiguration/inspector
    step: upgrade
    helm: 4
    message:
      - 'conflict'
      - 'injector'
      - 'caBundle'
