apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: daybook-db
spec:
  serviceName: daybook-db
  selector:
    matchLabels:
      app: daybook-db
  template:
    metadata:
      labels:
        app: daybook-db
    spec:
      terminationGracePeriodSeconds: 3
      # A host-path volume belongs to root, whatever the fsGroup.
      initContainers:
        - name: own-data
          image: driftsim.invalid/programs/postgres:16.14
          command: [chown, "1000:1000", /data]
          securityContext: {runAsUser: 0}
          volumeMounts:
            - {name: data, mountPath: /data}
      containers:
        - name: main
          image: driftsim.invalid/programs/postgres:16.14
          args: [-c, max_connections=50]
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1]
            periodSeconds: 1
            timeoutSeconds: 3
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
