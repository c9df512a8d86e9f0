apiVersion: v2
name: pager
version: 2.0.0
