version: 1
description: Karpenter's chart is bumped after the tag is cut, so tag v0.36.2 deploys 0.35.4.
tags: [network]
matrix:
  engine: [helm]
releases:
  karpenter: {namespace: kube-system}
steps:
  - install:
      chart: git+https://github.com/aws/karpenter-provider-aws#charts/karpenter@v0.36.2
      set: settings.clusterName=example
expect:
  - check: version-mismatch
    message: 'holds chart version 0.35.4, app version 0.35.4 and images tagged 0.35.4'
