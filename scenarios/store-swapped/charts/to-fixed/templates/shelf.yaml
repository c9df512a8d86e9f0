apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shelf
spec:
  serviceName: shelf
  selector:
    matchLabels:
      app: shelf
  template:
    metadata:
      labels:
        app: shelf
    spec:
      containers:
        - name: shelf
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
          volumeMounts:
            - name: data
              mountPath: /shelf
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
---
apiVersion: v1
kind: Service
metadata:
  name: shelf
spec:
  selector:
    app: shelf
  ports:
    - port: 7000
