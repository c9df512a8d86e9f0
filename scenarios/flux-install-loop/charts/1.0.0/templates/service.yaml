apiVersion: v1
kind: Service
metadata:
  name: ledger
spec:
  ports:
    - name: http_api
      port: 80
