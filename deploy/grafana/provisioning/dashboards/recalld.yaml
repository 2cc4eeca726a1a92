apiVersion: 1
providers:
  - name: recalld
    folder: recalld
    type: file
    options: {path: /etc/recalld/dashboards}
