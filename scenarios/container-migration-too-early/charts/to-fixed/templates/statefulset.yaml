apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gauge-db
spec:
  serviceName: gauge-db
  selector:
    matchLabels:
      app: gauge-db
  template:
    metadata:
      labels:
        app: gauge-db
    spec:
      terminationGracePeriodSeconds: 3
      volumes:
        - name: data
          emptyDir: {}
      containers:
        - name: main
          image: driftsim.invalid/programs/postgres:17.10
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1]
            periodSeconds: 1
            timeoutSeconds: 3
          volumeMounts:
            - {name: data, mountPath: /data}
