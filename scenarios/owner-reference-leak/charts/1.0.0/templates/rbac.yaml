apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: widget
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list, update]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: widget
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: widget}
subjects:
  - {kind: ServiceAccount, name: default, namespace: {{ .Release.Namespace }} }
