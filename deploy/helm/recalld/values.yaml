image:
  repository: recalld  # build deploy/Dockerfile, and push it to your registry
  tag: ""  # by default, the chart's appVersion
  pullSecrets: []

# recalld's config. The chart adds `listen`, `state` and, for teams, `include` and `http.tokens`.
# As text, it is used as it is written:
#
#   config: |
#     kafka: {bootstrap_servers: "kafka:9092", topics: [predictions]}
#     objectives: [{metric: recall, max_drop: 0.05}]
#     log: {format: json}
#
# As a mapping, it gets those three settings where it has none of its own; but no `kafka` if it reads
# only `http` or `sql`. Helm sorts a mapping's keys, and reads yes as true and 010 as 8, so the chart
# refuses patterns that may overlap, and names that are booleans or numbers above 7.
config:

# More than one needs `postgres`.
replicas: 1

# With a Secret that holds a postgresql:// URL, the state is kept there and no volume is made.
postgres:
  secret: ""
  key: url

persistence:
  size: 5Gi
  storageClass: ""

# Secrets whose keys become environment variables, for ${NAME} in `config`. Each may be absent.
envSecrets: [recalld]

# ConfigMaps whose *.yaml keys hold `models`. Each may be absent, and a change needs no restart.
# Each is a name, or {name, models} to keep its files to those models.
teams: []

# Each is {name, secret, key, models, may}. A changed Secret needs no restart.
tokens: []

# By default, the limit on memory is 256 MiB and 2.5 times `limits.memory`.
resources:
  requests: {cpu: 250m, memory: 256Mi}

# kube-prometheus-stack ignores a ServiceMonitor or PrometheusRule without the name of its own
# release in this label. `helm list -A` shows it.
monitoringLabels: {release: kube-prometheus-stack}

serviceMonitor:
  enabled: true
  interval: 15s
  scrapeTimeout: ""  # by default, the interval
  tlsConfig: {}  # with `http.tls`: how Prometheus checks the certificate, such as {ca, serverName}
  # The Secret with a token that may read every model, if reading takes one.
  token: {secret: "", key: token}

rules:
  enabled: true

# A ConfigMap for Grafana's sidecar.
dashboards:
  enabled: true
  labels: {grafana_dashboard: "1"}

# As in a pod's spec, for files such as Kafka's TLS keys.
extraVolumes: []
extraVolumeMounts: []

serviceAccountName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
