apiVersion: pools.example.com/v1
kind: NodePool
metadata:
  name: default
spec:
  maxNodes: {{ .Values.maxNodes }}
