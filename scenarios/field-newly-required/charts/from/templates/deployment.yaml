apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleet
spec:
  selector:
    matchLabels:
      app: fleet
  template:
    metadata:
      labels:
        app: fleet
    spec:
      containers:
        - name: main
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
