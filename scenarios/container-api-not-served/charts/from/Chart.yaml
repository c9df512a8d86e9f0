apiVersion: v2
name: steward
version: 1.0.0
