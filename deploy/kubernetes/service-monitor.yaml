apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: recalld
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: recalld}
  endpoints:
    - {port: http, interval: 15s}
