apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleet
spec:
  selector:
    matchLabels:
      app: fleet
  template:
    metadata:
      labels:
        app: fleet
    spec:
      serviceAccountName: fleet-controller
      containers:
        - name: main
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
          env:
            - name: CLUSTER_NAME
              value: {{ .Values.clusterName | default .Values.controller.clusterName | quote }}
