apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-fleet
spec:
  selector:
    app: {{ .Release.Name }}-fleet
  ports:
    - port: 443
