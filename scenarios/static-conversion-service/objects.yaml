apiVersion: fleet.example.test/v1beta1
kind: Pool
metadata:
  name: default
spec:
  size: 1
