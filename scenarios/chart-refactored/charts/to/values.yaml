clusterName: ""
