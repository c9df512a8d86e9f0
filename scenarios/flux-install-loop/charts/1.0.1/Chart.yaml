apiVersion: v2
name: ledger
version: 1.0.1
