# For a release called usher in the namespace usher. The Service selects gateways and workers alike.
apiVersion: v1
kind: Service
metadata:
  name: usher-metrics
  namespace: usher
  labels:
    app.kubernetes.io/name: usher
    app.kubernetes.io/component: metrics
    usher.dev/installation: usher
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: usher
    app.kubernetes.io/instance: usher
  ports:
    - {name: admin, port: 9090, targetPort: admin, protocol: TCP}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: usher
  namespace: usher
spec:
  # Not app.kubernetes.io/instance, which Argo CD may overwrite on the Service.
  selector:
    matchLabels:
      app.kubernetes.io/name: usher
      app.kubernetes.io/component: metrics
      usher.dev/installation: usher
  endpoints:
    - {port: admin, path: /metrics, interval: 15s}
