apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pager-queue
spec:
  serviceName: pager-queue
  selector:
    matchLabels:
      app: pager-queue
  template:
    metadata:
      labels:
        app: pager-queue
    spec:
      terminationGracePeriodSeconds: 3
      # A host-path volume belongs to root, whatever the fsGroup.
      initContainers:
        - name: own-data
          image: driftsim.invalid/programs/redis:7.4.7
          command: [chown, "1000:1000", /data]
          securityContext: {runAsUser: 0}
          volumeMounts:
            - {name: data, mountPath: /data}
      containers:
        - name: main
          image: driftsim.invalid/programs/redis:7.4.7
          # The append-only log starts with a snapshot, so there is one on the claim however the server stops.
          args: [--appendonly, "yes", --protected-mode, "no"]
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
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
