apiVersion: apps/v1
kind: Deployment
metadata:
  name: tally
spec:
  selector:
    matchLabels:
      app: tally
  template:
    metadata:
      labels:
        app: tally
    spec:
      terminationGracePeriodSeconds: 1
      serviceAccountName: tally
      containers:
        - name: main
          image: driftsim.invalid/programs/kubectl:1.34.3
          command: [sh, -ec]
          args:
            - |
              while true; do
                kubectl get configmaps >/dev/null || true
                touch /tmp/ready
                sleep 1
              done
          readinessProbe:
            exec:
              command: [test, -e, /tmp/ready]
            periodSeconds: 1
            timeoutSeconds: 3
