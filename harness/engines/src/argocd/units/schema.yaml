# What Argo CD's CRDs accept in a `spec`, up to Argo CD 3.5. definitions.rs turns this outline into OpenAPI schemas.
#
# A name that ends in ! is required, and * stands for any name. [x] is a list of x, and a|b is one of those words.
# `count` is a whole number or text, `open` is a map with any content, and `any` is anything.
parts:
  - &texts {"*": text}
  - &variables [{name!: text, value!: text, code: flag}]
  - &expressions [{key!: text, operator!: text, values: [text]}]
  - &selector {matchLabels: *texts, matchExpressions: *expressions}
  - &paths [{path!: text, exclude: flag}]
  - &template {metadata!: open, spec!: open}
  - &clusterKinds [{group!: text, kind!: text, name: text}]
  - &kinds [{group!: text, kind!: text}]
  - &destination {name: text, namespace: text, server: text}
  - &source
    repoURL!: text
    targetRevision: text
    tagPrefix: text
    path: text
    chart: text
    name: text
    ref: text
    directory: {recurse: flag, include: text, exclude: text, jsonnet: {extVars: *variables, tlas: *variables, libs: [text]}}
    helm:
      releaseName: text
      namespace: text
      version: text
      kubeVersion: text
      apiVersions: [text]
      values: text
      valuesObject: open
      valueFiles: [text]
      parameters: [{name: text, value: text, forceString: flag}]
      fileParameters: [{name: text, path: text}]
      ignoreMissingValueFiles: flag
      passCredentials: flag
      skipCrds: flag
      skipSchemaValidation: flag
      skipTests: flag
    kustomize:
      version: text
      kubeVersion: text
      apiVersions: [text]
      namespace: text
      namePrefix: text
      nameSuffix: text
      images: [text]
      components: [text]
      replicas: [{name!: text, count!: count}]
      commonLabels: *texts
      commonAnnotations: *texts
      commonAnnotationsEnvsubst: flag
      forceCommonAnnotations: flag
      forceCommonLabels: flag
      ignoreMissingComponents: flag
      labelIncludeTemplates: flag
      labelWithoutSelector: flag
      patches:
        - path: text
          patch: text
          options: {"*": flag}
          target: {group: text, version: text, kind: text, namespace: text, name: text, labelSelector: text, annotationSelector: text}
    plugin:
      name: text
      env: [{name!: text, value!: text}]
      parameters: [{name: text, string: text, array: [text], map: *texts}]
  - &simpleGenerators
    selector: *selector
    list: {elements: [any], elementsYaml: text, template: *template}
    clusters: {selector: *selector, values: *texts, flatList: flag, template: *template}
    git:
      repoURL!: text
      revision!: text
      directories: *paths
      files: *paths
      pathParamPrefix: text
      requeueAfterSeconds: number
      values: *texts
      template: *template
    clusterDecisionResource: open
    plugin: open
    pullRequest: open
    scmProvider: open
  - &innerGenerators [{<<: *simpleGenerators, matrix: any, merge: any}]

Application: &application
  project!: text
  destination!: *destination
  source: *source
  sources: [*source]
  sourceHydrator: {drySource!: open, syncSource!: open, hydrateTo: open}
  revisionHistoryLimit: number
  info: [{name!: text, value!: text}]
  ignoreDifferences:
    - {kind!: text, group: text, namespace: text, name: text, jsonPointers: [text], jqPathExpressions: [text], managedFieldsManagers: [text]}
  syncPolicy:
    automated: {enabled: flag, prune: flag, selfHeal: flag, allowEmpty: flag}
    syncOptions: [text]
    managedNamespaceMetadata: {labels: *texts, annotations: *texts}
    retry: {limit: number, refresh: flag, backoff: {duration: text, factor: number, maxDuration: text}}

ApplicationSet:
  generators!:
    - <<: *simpleGenerators
      matrix: {generators!: *innerGenerators, template: *template}
      merge: {generators!: *innerGenerators, mergeKeys!: [text], template: *template}
  template!:
    metadata!: {name: text, namespace: text, labels: *texts, annotations: *texts, finalizers: [text]}
    spec!: *application
  templatePatch: text
  goTemplate: flag
  goTemplateOptions: [text]
  applyNestedSelectors: flag
  ignoreApplicationDifferences: [{name: text, jsonPointers: [text], jqPathExpressions: [text]}]
  preservedFields: {labels: [text], annotations: [text]}
  syncPolicy: {preserveResourcesOnDeletion: flag, applicationsSync: create-only|create-update|create-delete|sync}
  strategy:
    type: text
    deletionOrder: text
    rollingSync: {steps: [{maxUpdate: count, matchExpressions: [{key: text, operator: text, values: [text]}]}]}

AppProject:
  description: text
  sourceRepos: [text]
  sourceNamespaces: [text]
  destinations: [*destination]
  destinationServiceAccounts: [{server!: text, defaultServiceAccount!: text, namespace: text}]
  permitOnlyProjectScopedClusters: flag
  clusterResourceWhitelist: *clusterKinds
  clusterResourceBlacklist: *clusterKinds
  namespaceResourceWhitelist: *kinds
  namespaceResourceBlacklist: *kinds
  orphanedResources: {warn: flag, ignore: [{group: text, kind: text, name: text}]}
  roles: [{name!: text, description: text, groups: [text], policies: [text], jwtTokens: [{iat!: number, exp: number, id: text}]}]
  signatureKeys: [{keyID!: text}]
  sourceIntegrity: open
  syncWindows:
    - kind: text
      description: text
      schedule: text
      duration: text
      timeZone: text
      applications: [text]
      clusters: [text]
      namespaces: [text]
      manualSync: flag
      andOperator: flag
      syncOverrun: flag
