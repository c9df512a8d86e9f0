apiVersion: v1
kind: ConfigMap
metadata:
  name: beacon
data:
  instance: {{ printf "%s/%s" .Release.Namespace .Release.Name | sha256sum | trunc 12 | quote }}
