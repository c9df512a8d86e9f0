apiVersion: apps/v1
kind: Deployment
metadata:
  name: gazette
spec:
  selector:
    matchLabels:
      app: gazette
  template:
    metadata:
      labels:
        app: gazette
    spec:
      containers:
        - name: main
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
          env:
            - name: STORE
              value: cabinet:7000
