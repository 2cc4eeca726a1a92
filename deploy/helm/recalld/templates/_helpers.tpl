{{- /* RecalldDown looks for a job whose name holds "recalld", and the job is named as the Service. */ -}}
{{- define "recalld.name" -}}
{{- if contains "recalld" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-recalld{{ end }}
{{- end }}

{{- define "recalld.labels" -}}
app.kubernetes.io/name: {{ include "recalld.name" . }}
{{- end }}

{{- /* What takes a restart. Teams' files and tokens do not. */ -}}
{{- define "recalld.settings" -}}
{{- $own := dict "listen" "0.0.0.0:9721" "state" "/var/lib/recalld/recalld.db" }}
{{- if .Values.postgres.secret }}{{ $_ := set $own "state" "${RECALLD_STATE}" }}{{ end }}
{{- toYaml (merge $own (deepCopy .Values.config)) }}
{{- end }}

{{- define "recalld.config" -}}
{{- $config := include "recalld.settings" . | fromYaml }}
{{- if .Values.teams }}{{ $_ := set $config "include" (list "/etc/recalld-teams/*/*.yaml") }}{{ end }}
{{- $tokens := list }}
{{- range .Values.tokens }}
{{- $file := dict "token_file" (printf "/etc/recalld-tokens/%s" (required "each of `tokens` needs a name" .name)) }}
{{- $tokens = append $tokens (merge $file (omit . "secret" "key")) }}
{{- end }}
{{- if $tokens }}{{ $_ := set $config "http" (merge (dict "tokens" $tokens) ($config.http | default dict)) }}{{ end }}
{{- toYaml $config }}
{{- end }}
