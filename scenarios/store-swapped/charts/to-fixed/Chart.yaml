apiVersion: v2
name: gazette
version: 2.0.0
