apiVersion: v2
name: atoll
version: 2.0.0
