apiVersion: apps/v1
kind: Deployment
metadata:
  name: lodge
spec:
  selector:
    matchLabels:
      app: lodge
  template:
    metadata:
      labels:
        app: lodge
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: driftsim.invalid/programs/postgres:16.14
          command: [sh, -ec]
          args:
            - |
              touch /tmp/ready
              exec sleep 86400
          readinessProbe:
            exec:
              command: [test, -e, /tmp/ready]
            periodSeconds: 1
            timeoutSeconds: 3
