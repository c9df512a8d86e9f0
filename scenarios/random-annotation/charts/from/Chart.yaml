apiVersion: v2
name: ticker
version: 1.0.0
