apiVersion: v1
kind: ConfigMap
metadata:
  name: ledger
data:
  currency: EUR
