apiVersion: apps/v1
kind: Deployment
metadata:
  name: warden
spec:
  selector:
    matchLabels:
      app: warden
  template:
    metadata:
      labels:
        app: warden
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: driftsim.invalid/programs/nginx:1.22.1
          readinessProbe:
            httpGet: {path: /, port: 8080}
            periodSeconds: 1
            timeoutSeconds: 3
        - name: cache
          image: driftsim.invalid/programs/nginx:1.22.1
          command: [redis-server, --save, ""]
          readinessProbe:
            exec:
              command: [redis-cli, ping]
            periodSeconds: 1
            timeoutSeconds: 3
