apiVersion: v1
kind: ServiceAccount
metadata:
  name: steward
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: steward
rules:
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: steward
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: steward}
subjects:
  - {kind: ServiceAccount, name: steward, namespace: "{{ .Release.Namespace }}"}
