apiVersion: v1
kind: Service
metadata:
  name: stall
spec:
  selector:
    app: stall
  ports:
    - port: 80
