apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-fleet
spec:
  selector:
    matchLabels:
      app: {{ .Release.Name }}-fleet
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}-fleet
    spec:
      containers:
        - name: main
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
