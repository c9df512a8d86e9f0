apiVersion: v2
name: clerk
version: 2.0.0
