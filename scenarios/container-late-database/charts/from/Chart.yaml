apiVersion: v2
name: lodge
version: 1.0.0
