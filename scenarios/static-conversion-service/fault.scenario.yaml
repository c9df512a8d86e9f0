version: 1
description: Version 2's file in crds/ names the conversion Service kube-system/fleet, whatever the release is called. Helm leaves the old CRD in place; Argo CD and Flux install the dead one.
matrix:
  engine: [helm, argocd, flux]
  helm: [3]
images: [driftsim.invalid/stand-in]
releases:
  infra:
steps:
  - install: charts/from
  - apply: objects.yaml
  - upgrade: charts/to
  - upgrade: {name: repeat}
expect:
  - check: stale-crd
    object: CustomResourceDefinition/pools.fleet.example.test
    step: upgrade
    engine: helm
    message:
      - 'lacks version v1'
  - check: unreachable-webhook
    object: CustomResourceDefinition/pools.fleet.example.test
    step: upgrade
    engine: [argocd, flux]
    message:
      - 'Service kube-system/fleet, which does not exist'
      - 'The release has Service infra/infra-fleet'
      - 'Listing Pool objects in v1 fails'
