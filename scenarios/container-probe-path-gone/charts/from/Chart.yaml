apiVersion: v2
name: beacon
version: 1.0.0
