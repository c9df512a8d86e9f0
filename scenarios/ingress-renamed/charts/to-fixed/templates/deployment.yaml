apiVersion: apps/v1
kind: Deployment
metadata:
  name: stall
spec:
  selector:
    matchLabels:
      app: stall
  template:
    metadata:
      labels:
        app: stall
    spec:
      containers:
        - name: main
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
