apiVersion: v1
kind: ConfigMap
metadata:
  name: beacon
data:
  instance: {{ randAlphaNum 12 | quote }}
