apiVersion: v1
kind: ConfigMap
metadata:
  name: garden
data:
  season: {{ .Values.season | default "spring" }}
