maxNodes: 10
