controller:
  clusterName: ""
