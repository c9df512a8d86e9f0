apiVersion: batch/v1
kind: Job
metadata:
  name: strongbox-schemas
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      initContainers:
        - name: copy-shell
          image: driftsim.invalid/programs/toolbox:bookworm
          command: [cp, /bin/dash, /tools/sh]
          volumeMounts:
            - {name: tools, mountPath: /tools}
      volumes:
        - name: tools
          emptyDir: {}
      containers:
        - name: main
          image: driftsim.invalid/programs/kubectl:1.34.3
          command: [/tools/sh, -c, kubectl version --client]
          volumeMounts:
            - {name: tools, mountPath: /tools}
