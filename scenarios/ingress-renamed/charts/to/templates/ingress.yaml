apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: stall-http
spec:
  rules:
    - host: stall.example.test
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: stall
                port:
                  number: 80
