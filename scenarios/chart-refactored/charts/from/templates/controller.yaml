apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleet-controller
spec:
  selector:
    matchLabels:
      app: fleet-controller
  template:
    metadata:
      labels:
        app: fleet-controller
    spec:
      serviceAccountName: fleet-controller
      containers:
        - name: main
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
          env:
            - name: CLUSTER_NAME
              value: {{ .Values.controller.clusterName | quote }}
