apiVersion: apps/v1
kind: Deployment
metadata:
  name: rota
spec:
  selector:
    matchLabels:
      app: rota
  template:
    metadata:
      labels:
        app: rota
    spec:
      terminationGracePeriodSeconds: 1
      initContainers:
        - name: await-database
          image: driftsim.invalid/programs/postgres:16.14
          command: [sh, -ec]
          args:
            - |
              until pg_isready --host=rota-db --timeout=2; do sleep 1; done
      containers:
        - name: main
          image: driftsim.invalid/programs/postgres:16.14
          command: [sh, -ec]
          args:
            - |
              psql --command='SELECT 1' >/dev/null
              touch /tmp/ready
              exec sleep 86400
          env:
            - {name: PGHOST, value: rota-db}
            - {name: PGCONNECT_TIMEOUT, value: "2"}
          readinessProbe:
            exec:
              command: [test, -e, /tmp/ready]
            periodSeconds: 1
            timeoutSeconds: 3
