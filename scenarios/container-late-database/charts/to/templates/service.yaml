apiVersion: v1
kind: Service
metadata:
  name: lodge-db
spec:
  selector:
    app: lodge-db
  ports:
    - port: 5432
