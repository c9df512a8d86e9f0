apiVersion: v2
name: ticker
version: 2.0.0
