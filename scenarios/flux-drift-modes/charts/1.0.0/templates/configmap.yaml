apiVersion: v1
kind: ConfigMap
metadata:
  name: almanac
data:
  calendar: lunar
