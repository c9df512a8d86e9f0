apiVersion: v2
name: garden
version: 1.0.0
