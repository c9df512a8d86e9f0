version: 1
description: Karpenter 0.37 makes its namespace the owner of its four webhook configurations, so Argo CD leaves them when 1.0 drops them.
tags: [network]
matrix:
  engine: [argocd, helm]
  argocd: [3, "2.12"]
releases:
  # The CRDs of 1.0 name the conversion Service kube-system/karpenter, whatever the release.
  karpenter:
    namespace: kube-system
controllers:
  - while: Deployment/karpenter
    own: {objects: "*WebhookConfiguration/*", by: Namespace/kube-system}
steps:
  - install:
      chart: git+https://github.com/aws/karpenter-provider-aws#charts/karpenter@v0.37.3
      values:
        settings: {clusterName: example}
        webhook: {enabled: true}
  - upgrade: "@v1.0.2"
  - assert: {object: "*WebhookConfiguration/*", count: 4, engine: argocd}
  - assert: {object: "*WebhookConfiguration/*", absent: true, engine: helm}
expect:
  - check: leaked-webhook
    object: MutatingWebhookConfiguration/defaulting.webhook.karpenter.k8s.aws
    engine: argocd
    message: owner reference to Namespace/kube-system, written by karpenter
  - check: leaked-webhook
    object: ValidatingWebhookConfiguration/validation.webhook.karpenter.k8s.aws
    engine: argocd
    message: owner reference to Namespace/kube-system, written by karpenter
  - check: leaked-webhook
    object: ValidatingWebhookConfiguration/validation.webhook.karpenter.sh
    engine: argocd
    message: owner reference to Namespace/kube-system, written by karpenter
  - check: leaked-webhook
    object: ValidatingWebhookConfiguration/validation.webhook.config.karpenter.sh
    engine: argocd
    message: owner reference to Namespace/kube-system, written by karpenter
  # Helm removes the webhooks, but never upgrades crds/.
  - {check: stale-crd, step: upgrade, engine: helm}
allow:
  - {check: version-mismatch, reason: Karpenter bumps its chart after the tag is cut.}
