apiVersion: v2
name: ferry
version: 2.0.0
