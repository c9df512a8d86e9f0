apiVersion: apps/v1
kind: Deployment
metadata:
  name: atoll-dns
spec:
  selector:
    matchLabels:
      app: atoll-dns
  template:
    metadata:
      labels:
        app: atoll-dns
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/configmap.yaml") . | sha256sum }}
    spec:
      terminationGracePeriodSeconds: 1
      volumes:
        - name: config
          configMap: {name: atoll-dns}
      containers:
        - name: main
          image: driftsim.invalid/programs/coredns:1.8.4
          args: [-conf, /etc/coredns/Corefile]
          readinessProbe:
            httpGet: {path: /ready, port: 8181}
            periodSeconds: 1
            timeoutSeconds: 3
          volumeMounts:
            - {name: config, mountPath: /etc/coredns}
