apiVersion: v2
name: gazette
version: 1.0.0
