{{- if .Values.dashboards.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "recalld.name" . }}-dashboards
  labels: {{ toJson .Values.dashboards.labels }}
data:
  {{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
  recalld-{{ base $path }}: {{ $.Files.Get $path | fromJson | toJson | quote }}
  {{- end }}
{{- end }}
