version: 1
description: Without the owner, as in Karpenter's later patch releases, Argo CD prunes all four webhook configurations.
tags: [network]
matrix:
  engine: [argocd]
releases:
  # The CRDs of 1.0 name the conversion Service kube-system/karpenter, whatever the release.
  karpenter:
    namespace: kube-system
steps:
  - install:
      chart: git+https://github.com/aws/karpenter-provider-aws#charts/karpenter@v0.37.3
      values:
        settings: {clusterName: example}
        webhook: {enabled: true}
  - upgrade: "@v1.0.2"
  - assert: {object: "*WebhookConfiguration/*", absent: true}
allow:
  - {check: version-mismatch, reason: Karpenter bumps its chart after the tag is cut.}
