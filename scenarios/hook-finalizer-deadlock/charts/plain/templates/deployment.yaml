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
          image: example.invalid/pools:{{ .Chart.Version }}
