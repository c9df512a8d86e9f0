version: 1
description: >-
  Karpenter 1.0.0's static CRDs name the conversion Service kube-system/karpenter. In any other namespace Argo CD installs
  that dead webhook, while Helm leaves the CRDs of 0.37 in place.
tags: [network]
matrix:
  engine: [helm, argocd]
  helm: [3]
releases:
  infra:
steps:
  - install:
      chart: git+https://github.com/aws/karpenter-provider-aws#charts/karpenter@v0.37.0
      set: settings.clusterName=example
  - upgrade: '@v1.0.0'
expect:
  - check: stale-crd
    step: upgrade
    engine: helm
    message: [version v1, crds/]
  - check: unreachable-webhook
    step: upgrade
    engine: argocd
    message: [Service kube-system/karpenter, The release has Service infra/infra-karpenter]
allow:
  - {check: version-mismatch, reason: Karpenter bumps its chart after cutting the tag}
