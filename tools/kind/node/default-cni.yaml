# kind creates whatever this file holds. The pod network is a static file, so there is nothing to deploy.
apiVersion: v1
kind: ConfigMap
metadata: {name: static-cni, namespace: kube-system}
