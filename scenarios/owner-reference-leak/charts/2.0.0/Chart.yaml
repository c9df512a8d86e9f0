apiVersion: v2
name: widget
version: 2.0.0
appVersion: 2.0.0
