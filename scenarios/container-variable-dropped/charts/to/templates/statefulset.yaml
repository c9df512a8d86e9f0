apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rota-db
spec:
  serviceName: rota-db
  selector:
    matchLabels:
      app: rota-db
  template:
    metadata:
      labels:
        app: rota-db
    spec:
      terminationGracePeriodSeconds: 3
      volumes:
        - name: data
          emptyDir: {}
      containers:
        - name: main
          image: driftsim.invalid/programs/postgres:16.14
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1]
            periodSeconds: 1
            timeoutSeconds: 3
          volumeMounts:
            - {name: data, mountPath: /data}
