apiVersion: v2
name: stall
version: 2.0.0
