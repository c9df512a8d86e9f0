apiVersion: v2
name: forum
version: 2.0.0
