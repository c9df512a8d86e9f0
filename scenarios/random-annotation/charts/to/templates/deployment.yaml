apiVersion: apps/v1
kind: Deployment
metadata:
  name: ticker
spec:
  selector:
    matchLabels:
      app: ticker
  template:
    metadata:
      labels:
        app: ticker
      annotations:
        rollme: {{ randAlphaNum 8 | quote }}
    spec:
      containers:
        - name: main
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
