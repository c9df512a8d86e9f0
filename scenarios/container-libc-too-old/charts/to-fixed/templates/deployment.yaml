apiVersion: apps/v1
kind: Deployment
metadata:
  name: strongbox
spec:
  selector:
    matchLabels:
      app: strongbox
  template:
    metadata:
      labels:
        app: strongbox
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: driftsim.invalid/programs/nginx:1.22.1
          readinessProbe:
            httpGet: {path: /, port: 8080}
            periodSeconds: 1
            timeoutSeconds: 3
