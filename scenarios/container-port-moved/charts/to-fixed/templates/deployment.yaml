apiVersion: apps/v1
kind: Deployment
metadata:
  name: kiosk
spec:
  selector:
    matchLabels:
      app: kiosk
  template:
    metadata:
      labels:
        app: kiosk
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/configmap.yaml") . | sha256sum }}
    spec:
      terminationGracePeriodSeconds: 4
      volumes:
        - name: config
          configMap: {name: kiosk}
      containers:
        - name: main
          image: driftsim.invalid/programs/nginx:1.22.1
          ports:
            - {name: http, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /healthz, port: 9090}
            periodSeconds: 1
            timeoutSeconds: 3
          volumeMounts:
            - {name: config, mountPath: /etc/nginx}
          # The old pod serves until the Service has let go of it.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "2"]
