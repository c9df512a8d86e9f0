apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: claims.fleet.example.test
spec:
  group: fleet.example.test
  scope: Cluster
  names: {kind: Claim, plural: claims}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: spec is immutable}
              properties:
                size: {type: integer}
                class: {type: string, default: standard}
