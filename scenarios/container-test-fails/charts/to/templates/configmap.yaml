apiVersion: v1
kind: ConfigMap
metadata:
  name: almanac
data:
  nginx.conf: |
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      server {
        listen 8080;
        location = /healthz { return 200 "ok\n"; }
        location = /api/v2/tides { return 200 "ok\n"; }
        location / { return 404; }
      }
    }
