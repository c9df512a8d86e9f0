apiVersion: v1
kind: ConfigMap
metadata:
  name: kiosk
data:
  nginx.conf: |
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      server {
        listen 8081;
        location = / { return 200 "ok\n"; }
        location / { return 404; }
      }
      server {
        listen 9090;
        location = /healthz { return 200 "ok\n"; }
        location / { return 404; }
      }
    }
