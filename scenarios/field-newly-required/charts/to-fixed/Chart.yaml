apiVersion: v2
name: fleet
version: 2.0.0
