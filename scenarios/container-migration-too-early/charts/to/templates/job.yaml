apiVersion: batch/v1
kind: Job
metadata:
  name: gauge-migrate
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: driftsim.invalid/programs/postgres:17.10
          # JSON_VALUE is new in PostgreSQL 17.
          command: [sh, -ec]
          args:
            - |
              psql --command="CREATE OR REPLACE VIEW units AS SELECT JSON_VALUE(jsonb_build_object('unit', 'kg'), '\$.unit')"
          env:
            - {name: PGHOST, value: gauge-db}
            - {name: PGCONNECT_TIMEOUT, value: "2"}
