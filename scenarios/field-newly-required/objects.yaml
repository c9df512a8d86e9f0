apiVersion: fleet.example.test/v1
kind: Claim
metadata:
  name: node-a
  finalizers: [fleet.example.test/termination]
spec:
  size: 1
