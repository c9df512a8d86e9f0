apiVersion: apps/v1
kind: Deployment
metadata:
  name: atoll-backup
spec:
  selector:
    matchLabels:
      app: atoll-backup
  template:
    metadata:
      labels:
        app: atoll-backup
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: driftsim.invalid/programs/busybox:1.35.0
          # Only a cloud's identity webhook would mount this token.
          command: [sh, -ec]
          args:
            - |
              cat /var/run/secrets/cloud/token >/dev/null
              touch /tmp/ready
              exec sleep 86400
          env:
            - {name: RELEASE, value: "{{ .Chart.Version }}"}
          readinessProbe:
            exec:
              command: [test, -e, /tmp/ready]
            periodSeconds: 1
            timeoutSeconds: 3
