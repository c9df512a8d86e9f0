apiVersion: v1
kind: Service
metadata:
  name: kiosk
spec:
  selector:
    app: kiosk
  ports:
    - port: 80
      targetPort: http
