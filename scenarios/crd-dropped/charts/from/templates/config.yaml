apiVersion: v1
kind: ConfigMap
metadata:
  name: depot
data:
  version: {{ .Chart.Version | quote }}
