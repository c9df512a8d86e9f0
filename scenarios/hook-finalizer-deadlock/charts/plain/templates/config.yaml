apiVersion: v1
kind: ConfigMap
metadata:
  name: pools
data:
  maxNodes: {{ .Values.maxNodes | quote }}
