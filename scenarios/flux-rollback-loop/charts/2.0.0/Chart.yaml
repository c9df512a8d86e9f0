apiVersion: v2
name: relay
version: 2.0.0
