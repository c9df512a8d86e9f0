apiVersion: v1
kind: ServiceAccount
metadata:
  name: tally
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tally
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tally
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tally}
subjects:
  - {kind: ServiceAccount, name: tally, namespace: "{{ .Release.Namespace }}"}
