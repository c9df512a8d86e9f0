apiVersion: v2
name: fleet
version: 0.6.2
