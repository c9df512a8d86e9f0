apiVersion: apps/v1
kind: Deployment
metadata:
  name: courier
spec:
  replicas: {{ .Values.server.replicaCount }}
  selector:
    matchLabels:
      app: courier
  template:
    metadata:
      labels:
        app: courier
    spec:
      containers:
        - name: main
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
