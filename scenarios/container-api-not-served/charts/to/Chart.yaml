apiVersion: v2
name: steward
version: 2.0.0
