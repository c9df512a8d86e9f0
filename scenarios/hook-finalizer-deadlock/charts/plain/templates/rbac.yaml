apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: pools
rules:
  - {apiGroups: [pools.example.com], resources: [nodepools], verbs: [list, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: pools
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pools}
subjects:
  - {kind: ServiceAccount, name: default, namespace: {{ .Release.Namespace }} }
