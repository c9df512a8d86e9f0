apiVersion: v1
kind: ConfigMap
metadata:
  name: ticker
data:
  version: {{ .Chart.Version | quote }}
