apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleet-webhook
spec:
  selector:
    matchLabels:
      app: fleet-webhook
  template:
    metadata:
      labels:
        app: fleet-webhook
    spec:
      serviceAccountName: fleet-controller
      containers:
        - name: main
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
          env:
            - name: CLUSTER_NAME
              value: {{ .Values.controller.clusterName | quote }}
