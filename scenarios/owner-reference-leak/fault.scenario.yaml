version: 1
description: A controller adds an owner to its webhook configuration, so Argo CD does not prune it. Helm removes it.
matrix:
  engine: [argocd, helm]
  argocd: [3, "2.12"]
images: [driftsim.invalid/stand-in]
releases:
  widget:
    namespace: widgets
controllers:
  - while: Deployment/widget
    own: {objects: ValidatingWebhookConfiguration/*, by: Namespace/widgets}
steps:
  - install: charts/1.0.0
  - upgrade: charts/2.0.0
  - uninstall
expect:
  - check: leaked-webhook
    object: ValidatingWebhookConfiguration/validation.widget
    step: upgrade
    engine: argocd
    message: owner reference to Namespace/widgets, written by widget
