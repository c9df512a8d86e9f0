apiVersion: batch/v1
kind: Job
metadata:
  name: seed
spec:
  ttlSecondsAfterFinished: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: seed
          image: driftsim.invalid/stand-in:1.0.0
          args: [--exit=0]
