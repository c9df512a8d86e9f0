apiVersion: v2
name: gauge
version: 2.0.0
