apiVersion: v2
name: atoll
version: 1.0.0
