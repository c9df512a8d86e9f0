apiVersion: apps/v1
kind: Deployment
metadata:
  name: pools
spec:
  selector:
    matchLabels: {app: pools}
  template:
    metadata:
      labels: {app: pools}
    spec:
      containers:
        - name: main
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
          args:
            - --name=pools
            - --collection=/apis/pools.example.com/v1/nodepools
            - --finalizer=pools.example.com/drain
            - --until-gone=node-
