apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet
rules:
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleet}
subjects:
  - {kind: ServiceAccount, name: default, namespace: {{ .Release.Namespace }} }
