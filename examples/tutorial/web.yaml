# A web server and the page that it serves. docs/tutorial.md uses these files.
apiVersion: v1
kind: ConfigMap
metadata:
  name: pages
data:
  index.html: Welcome to the shop.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:1.28
          volumeMounts: [{name: pages, mountPath: /usr/share/nginx/html}]
      volumes:
        - name: pages
          configMap: {name: pages}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports: [{port: 80}]
