apiVersion: apps/v1
kind: Deployment
metadata:
  name: beacon
spec:
  selector:
    matchLabels:
      app: beacon
  template:
    metadata:
      labels:
        app: beacon
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/configmap.yaml") . | sha256sum }}
    spec:
      terminationGracePeriodSeconds: 1
      volumes:
        - name: config
          configMap: {name: beacon}
      containers:
        - name: main
          image: driftsim.invalid/programs/nginx:1.22.1
          readinessProbe:
            httpGet: {path: /health/ready, port: 8080}
            periodSeconds: 1
            timeoutSeconds: 3
          volumeMounts:
            - {name: config, mountPath: /etc/nginx}
