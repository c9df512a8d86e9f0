apiVersion: v1
kind: ConfigMap
metadata:
  name: beacon
data:
  nginx.conf: |
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      server {
        listen 8080;
        location = /health/ready { return 200 "ok\n"; }
        location / { return 404; }
      }
    }
