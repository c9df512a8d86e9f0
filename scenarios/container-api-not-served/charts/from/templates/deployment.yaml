apiVersion: apps/v1
kind: Deployment
metadata:
  name: steward
spec:
  selector:
    matchLabels:
      app: steward
  template:
    metadata:
      labels:
        app: steward
    spec:
      terminationGracePeriodSeconds: 1
      serviceAccountName: steward
      containers:
        - name: main
          image: driftsim.invalid/programs/kubectl:1.34.3
          command: [sh, -ec]
          args:
            - |
              while true; do
                kubectl get --raw "/apis/policy/v1/namespaces/$NAMESPACE/poddisruptionbudgets" >/dev/null
                touch /tmp/ready
                sleep 5
              done
          env:
            - {name: NAMESPACE, value: "{{ .Release.Namespace }}"}
          readinessProbe:
            exec:
              command: [test, -e, /tmp/ready]
            periodSeconds: 1
            timeoutSeconds: 3
