apiVersion: pools.example.com/v1
kind: NodePool
metadata:
  name: default
  annotations:
    helm.sh/hook: post-install,post-upgrade
spec:
  maxNodes: {{ .Values.maxNodes }}
