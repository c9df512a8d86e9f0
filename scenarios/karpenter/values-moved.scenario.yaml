version: 1
description: Karpenter's patch release 0.6.2 moves controller.clusterName, and the cluster's name is silently lost.
tags: [network]
matrix:
  engine: [helm]
releases:
  karpenter:
steps:
  - install:
      chart: git+https://github.com/aws/karpenter-provider-aws#charts/karpenter@v0.6.1
      set: controller.clusterName=prod
  - upgrade: '@v0.6.2'
expect:
  - check: ignored-values
    step: upgrade
    message: [controller.clusterName decided, probably clusterName]
