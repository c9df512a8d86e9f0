apiVersion: v2
name: lodge
version: 2.0.0
