# A headless Service whose endpoints are the backends in main.go.
apiVersion: v1
kind: Service
metadata: {name: db, namespace: demo}
spec:
  clusterIP: None
  ports: [{name: sql, port: 15432}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: db-1
  namespace: demo
  labels: {kubernetes.io/service-name: db}
addressType: IPv4
ports: [{name: sql, port: 15432}]
endpoints:
  - {hostname: db-0, addresses: [127.0.0.1], conditions: {ready: true}}
  - {hostname: db-1, addresses: [127.0.0.2], conditions: {ready: false}}
  - {hostname: db-2, addresses: [127.0.0.3], conditions: {ready: false}}
