apiVersion: v2
name: gadget-crd
version: 1.0.0
