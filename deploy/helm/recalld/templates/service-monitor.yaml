{{- if .Values.serviceMonitor.enabled }}
{{- if and (or .Values.tokens (get ((include "recalld.given" . | fromJson).http | default dict) "read_token")) (not .Values.serviceMonitor.token.secret) }}
{{- fail "Reading takes a token, so set serviceMonitor.token.secret." }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "recalld.name" . }}
  labels: {{ toJson .Values.monitoringLabels }}
spec:
  selector:
    matchLabels: { {{- include "recalld.labels" . -}} }
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      scrapeTimeout: {{ .Values.serviceMonitor.scrapeTimeout | default .Values.serviceMonitor.interval }}
      scheme: {{ include "recalld.scheme" . }}
      {{- with .Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
      {{- with .Values.serviceMonitor.token }}
      {{- if .secret }}
      authorization:
        credentials: {name: {{ quote .secret }}, key: {{ quote .key }}}
      {{- end }}
      {{- end }}
{{- end }}
