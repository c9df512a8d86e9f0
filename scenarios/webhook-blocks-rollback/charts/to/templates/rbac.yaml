apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: warden
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: warden
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: warden}
subjects:
  - {kind: ServiceAccount, name: default, namespace: {{ .Release.Namespace }} }
