apiVersion: apps/v1
kind: Deployment
metadata:
  name: widget
spec:
  selector:
    matchLabels: {app: widget}
  template:
    metadata:
      labels: {app: widget}
    spec:
      containers:
        - name: controller
          image: driftsim.invalid/stand-in:{{ .Chart.AppVersion }}
          args: [--name=widget, --webhook=8443{{ if .Values.own }}, --own{{ end }}]
          ports:
            - {name: webhook, containerPort: 8443}
