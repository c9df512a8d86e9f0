server:
  replicaCount: 1
