courier:
  server:
    replicaCount: 3
