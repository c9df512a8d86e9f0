apiVersion: v1
kind: ConfigMap
metadata:
  name: gadget
data:
  version: {{ .Chart.Version }}
