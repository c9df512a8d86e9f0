apiVersion: v1
kind: Service
metadata:
  name: daybook-db
spec:
  selector:
    app: daybook-db
  ports:
    - port: 5432
