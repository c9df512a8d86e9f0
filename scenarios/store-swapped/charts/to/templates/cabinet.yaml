apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cabinet
spec:
  serviceName: cabinet
  selector:
    matchLabels:
      app: cabinet
  template:
    metadata:
      labels:
        app: cabinet
    spec:
      containers:
        - name: cabinet
          image: driftsim.invalid/stand-in:{{ .Chart.Version }}
          volumeMounts:
            - name: data
              mountPath: /cabinet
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
  name: cabinet
spec:
  selector:
    app: cabinet
  ports:
    - port: 7000
