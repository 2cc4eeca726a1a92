{{- /* RecalldDown looks for a job whose name holds "recalld", and the job is named as the Service. */ -}}
{{- define "recalld.name" -}}
{{- if contains "recalld" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-recalld{{ end }}
{{- end }}

{{- define "recalld.labels" -}}
app.kubernetes.io/name: {{ include "recalld.name" . }}
{{- end }}

{{- define "recalld.scheme" -}}
{{- if get ((include "recalld.given" . | fromJson).http | default dict) "tls" }}https{{ else }}http{{ end }}
{{- end }}

{{- define "recalld.team" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ required "each of `teams` needs a name" .name }}{{ end }}
{{- end }}
