version: 1
description: Outside kube-system, Flux takes Karpenter from 0.37.3 to 1.0.2 and reports Ready, with a dead conversion Service.
tags: [network]
matrix:
  engine: [flux]
releases:
  karpenter:
steps:
  - install:
      chart: git+https://github.com/aws/karpenter-provider-aws#charts/karpenter@v0.37.3
      set: settings.clusterName=example,webhook.enabled=true
  - upgrade: '@v1.0.2'
expect:
  - check: unreachable-webhook
    message: [Service kube-system/karpenter, The release has Service karpenter/karpenter]
allow:
  - {check: version-mismatch, reason: Karpenter bumps its chart after cutting the tag}
