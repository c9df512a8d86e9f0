apiVersion: v2
name: gadget
version: 1.0.0
