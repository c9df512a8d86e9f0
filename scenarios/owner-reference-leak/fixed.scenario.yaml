version: 1
description: The controller adds no owner, so Argo CD prunes the webhook configuration.
matrix:
  engine: [argocd]
  argocd: [3, "2.12"]
releases:
  widget:
    namespace: widgets
steps:
  - install: charts/1.0.0
  - upgrade: charts/2.0.0
  - assert: {object: ValidatingWebhookConfiguration/validation.widget, absent: true}
  - uninstall
