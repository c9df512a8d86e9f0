apiVersion: apps/v1
kind: Deployment
metadata:
  name: clerk
spec:
  selector:
    matchLabels:
      app: clerk
  template:
    metadata:
      labels:
        app: clerk
    spec:
      serviceAccountName: clerk
      containers:
        - name: main
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
