logLevel: 2
