apiVersion: v1
kind: Pod
metadata:
  name: almanac-test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: driftsim.invalid/programs/busybox:1.35.0
      command: [wget, -q, -O, "-", "http://almanac/api/v1/tides"]
