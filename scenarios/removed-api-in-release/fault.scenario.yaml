version: 1
description: The stored release names an API version that the cluster has stopped serving, so Helm can neither upgrade nor uninstall it.
matrix:
  engine: [helm, flux]
  helm: [3, 4]
releases:
  router:
steps:
  - install: charts/from
  - apply: objects.yaml
  - upgrade: charts/to
  - upgrade: {name: repeat}
  - uninstall
expect:
  - check: failed-step
    object: Lane/default
    step: upgrade
    engine: helm
    message:
      - 'removed API'
      - 'Lane/default as router.example.test/v1beta1'
  - check: endless-upgrade
    object: Lane/default
    step: upgrade
    engine: flux
    message:
      - 'without limit'
      - 'Lane/default as router.example.test/v1beta1'
