apiVersion: v2
name: garden
version: 2.0.0
