apiVersion: depot.example.test/v1
kind: Parcel
metadata:
  name: books
spec:
  weight: 3
