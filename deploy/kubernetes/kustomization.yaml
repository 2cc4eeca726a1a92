# kubectl apply -k deploy/kubernetes
# `make generated` renders the other files from ../helm/recalld.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [recalld.yaml, service-monitor.yaml, prometheus-rule.yaml]
labels:
  - pairs:
      # kube-prometheus-stack ignores a ServiceMonitor or PrometheusRule without the name of its
      # own Helm release here. `helm list -A` shows it.
      release: kube-prometheus-stack
