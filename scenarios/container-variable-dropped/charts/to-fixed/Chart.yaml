apiVersion: v2
name: rota
version: 2.0.0
