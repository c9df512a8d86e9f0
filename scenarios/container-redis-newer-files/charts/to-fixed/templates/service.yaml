apiVersion: v1
kind: Service
metadata:
  name: pager-queue
spec:
  selector:
    app: pager-queue
  ports:
    - port: 6379
