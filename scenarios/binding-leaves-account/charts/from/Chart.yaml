apiVersion: v2
name: clerk
version: 1.0.0
