apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lodge-db
spec:
  serviceName: lodge-db
  selector:
    matchLabels:
      app: lodge-db
  template:
    metadata:
      labels:
        app: lodge-db
    spec:
      terminationGracePeriodSeconds: 3
      # The delay makes the app exit more than once in the same way.
      initContainers:
        - name: delay
          image: driftsim.invalid/programs/postgres:16.14
          command: [sleep, "4"]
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
