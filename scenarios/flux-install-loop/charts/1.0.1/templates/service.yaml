apiVersion: v1
kind: Service
metadata:
  name: ledger
spec:
  ports:
    - name: http-api
      port: 80
