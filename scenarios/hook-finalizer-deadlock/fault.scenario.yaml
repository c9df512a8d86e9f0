version: 1
description: >-
  A custom resource is marked as a hook, so every upgrade deletes it first. Its controller's finalizer holds the
  deletion while a node uses it. The upgrade fails without a word about the hook; under Helm 4 it even succeeds.
matrix:
  engine: [helm, terraform, argocd]
  helm: [3, 4]
images: [driftsim.invalid/stand-in]
releases:
  pools:
controllers:
  - while: Deployment/pools
    finalize: {objects: NodePool/*, finalizer: pools.example.com/drain, untilGone: ConfigMap/node-*}
steps:
  - install: charts/hook
  - apply:
      name: start-a-node
      objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: node-1}}]
  - upgrade:
      values: {maxNodes: 20}
      helm: {timeout: 3s}
      terraform: {timeout: 3, wait: false}
expect:
  - check: delete-recreate
    object: NodePool/default
    step: upgrade
    message: ["helm.sh/hook: post-install,post-upgrade", pools.example.com/drain]
