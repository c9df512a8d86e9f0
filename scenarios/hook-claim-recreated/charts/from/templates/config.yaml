apiVersion: v1
kind: ConfigMap
metadata:
  name: ledger
data:
  version: {{ .Chart.Version | quote }}
