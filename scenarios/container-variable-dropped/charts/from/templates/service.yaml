apiVersion: v1
kind: Service
metadata:
  name: rota-db
spec:
  selector:
    app: rota-db
  ports:
    - port: 5432
