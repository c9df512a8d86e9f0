apiVersion: v2
name: forum
version: 1.0.0
