apiVersion: v1
kind: Service
metadata:
  name: almanac
spec:
  selector:
    app: almanac
  ports:
    - port: 80
      targetPort: http
