apiVersion: v1
kind: ServiceAccount
metadata:
  name: clerk
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: clerk-api
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: clerk
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: clerk
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: clerk
subjects:
  - kind: ServiceAccount
    name: clerk-api
