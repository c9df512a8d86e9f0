apiVersion: apps/v1
kind: Deployment
metadata:
  name: ferry
spec:
  selector:
    matchLabels:
      app: ferry
  template:
    metadata:
      labels:
        app: ferry
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: driftsim.invalid/programs/traefik:{{ .Values.image.tag }}
          args:
            - --entrypoints.traefik.address=:9000
            - --ping=true
            - --global.checknewversion=false
            - --global.sendanonymoususage=false
            - --core.defaultrulesyntax=v2
          readinessProbe:
            httpGet: {path: /ping, port: 9000}
            periodSeconds: 1
            timeoutSeconds: 3
