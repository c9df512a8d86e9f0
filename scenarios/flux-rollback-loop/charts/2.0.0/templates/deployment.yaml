apiVersion: apps/v1
kind: Deployment
metadata:
  name: relay
spec:
  selector:
    matchLabels: {app: relay, tier: edge}
  template:
    metadata:
      labels: {app: relay, tier: edge}
    spec:
      containers:
        - name: relay
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
