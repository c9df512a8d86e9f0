apiVersion: v2
name: beacon
version: 2.0.0
