---
# Source: recalld/templates/service-monitor.yaml
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: recalld
  labels: {"release":"kube-prometheus-stack"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: recalld}
  endpoints:
    - port: http
      interval: 15s
      scrapeTimeout: 15s
      scheme: http

