apiVersion: v1
kind: Service
metadata:
  name: gauge-db
spec:
  selector:
    app: gauge-db
  ports:
    - port: 5432
