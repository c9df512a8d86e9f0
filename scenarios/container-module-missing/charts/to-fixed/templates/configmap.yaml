apiVersion: v1
kind: ConfigMap
metadata:
  name: atlas
data:
  nginx.conf: |
    load_module /usr/lib/nginx/modules/ngx_stream_module.so;
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      server {
        listen 8080;
        location = /healthz { return 200 "ok\n"; }
        location = /maps { return 200 "ok\n"; }
        location / { return 404; }
      }
    }
    stream {
      server {
        listen 7000;
        return "atlas\n";
      }
    }
