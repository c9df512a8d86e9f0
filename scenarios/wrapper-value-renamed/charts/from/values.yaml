courier:
  replicaCount: 3
