version: 1
description: Without the hook annotation the custom resource is updated in place, and its finalizer is never asked.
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
  - install: charts/plain
  - apply:
      name: start-a-node
      objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: node-1}}]
  - upgrade: {values: {maxNodes: 20}}
  - assert:
      object: NodePool/default
      fields: {spec.maxNodes: 20, metadata.deletionTimestamp: null, "metadata.finalizers[0]": pools.example.com/drain}
