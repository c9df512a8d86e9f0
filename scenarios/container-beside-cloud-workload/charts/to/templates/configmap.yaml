apiVersion: v1
kind: ConfigMap
metadata:
  name: atoll-dns
data:
  Corefile: |
    atoll.test:5353 {
      ready :8181
      whoami
      view internal {
        expr type() == 'A'
      }
    }
