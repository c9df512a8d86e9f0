clusterName: ""
controller: {}
