{{- /* The user's config as a mapping. One that is text is only looked at in this form. */ -}}
{{- define "recalld.given" -}}
{{- $given := .Values.config | default dict }}
{{- if kindIs "string" $given }}
{{- $given = fromYaml $given }}
{{- with $given.Error }}{{ fail (printf "config: %s" .) }}{{ end }}
{{- else }}
{{- $given = deepCopy $given }}
{{- $defaults := dict "objectives" (list (dict "metric" "recall" "max_drop" 0.05)) "log" (dict "format" "json") }}
{{- range $key, $value := $defaults }}{{ if not (hasKey $given $key) }}{{ $_ := set $given $key $value }}{{ end }}{{ end }}
{{- if or $given.kafka (not (or (hasKey $given "kafka") $given.sql (get ($given.http | default dict) "ingest"))) }}
{{- $_ := set $given "kafka" (merge ($given.kafka | default dict) (dict "bootstrap_servers" "kafka:9092" "topics" (list "predictions"))) }}
{{- end }}
{{- range $key, $value := $given }}{{ if kindIs "invalid" $value }}{{ $_ := unset $given $key }}{{ end }}{{ end }}
{{- end }}
{{- toJson $given }}
{{- end }}

{{- /* What takes a restart. Teams' files and tokens do not. */ -}}
{{- define "recalld.settings" -}}
{{- $own := dict "listen" "0.0.0.0:9721" "state" "/var/lib/recalld/recalld.db" }}
{{- if .Values.postgres.secret }}{{ $_ := set $own "state" "${RECALLD_STATE}" }}{{ end }}
{{- $given := include "recalld.given" . | fromJson }}
{{- if kindIs "string" .Values.config }}
{{- if or $given.listen $given.state (and .Values.teams $given.include) (regexMatch `^(\s*(#.*|---)\n)*\s*\{` .Values.config) }}
{{- fail "The chart adds `listen`, `state` and, for `teams`, `include` to the text of `config`. Leave them out, and write one key to a line." }}
{{- end }}
{{- printf "%s\n%s" .Values.config (toYaml $own) }}
{{- else }}
{{- include "recalld.unchanged" (dict "value" $given "path" "config" "isName" false) }}
{{- toYaml (merge $own $given) }}
{{- end }}
{{- end }}

{{- define "recalld.config" -}}
{{- $text := printf "%s\n" (include "recalld.settings" .) }}
{{- $added := dict }}
{{- $included := list }}
{{- range .Values.teams }}
{{- if kindIs "string" . }}{{ $included = append $included (printf "/etc/recalld-teams/%s/*.yaml" .) }}
{{- else }}{{ $included = append $included (dict "path" (printf "/etc/recalld-teams/%s/*.yaml" .name) "models" .models) }}
{{- end }}
{{- end }}
{{- if $included }}{{ $_ := set $added "include" $included }}{{ end }}
{{- $tokens := list }}
{{- range .Values.tokens }}
{{- $file := dict "token_file" (printf "/etc/recalld-tokens/%s" (required "each of `tokens` needs a name" .name)) }}
{{- $tokens = append $tokens (merge $file (omit . "secret" "key")) }}
{{- end }}
{{- if $tokens }}
{{- $http := (include "recalld.given" . | fromJson).http | default dict }}
{{- include "recalld.unchanged" (dict "value" $http "path" "config.http" "isName" false) }}
{{- $_ := set $added "http" (merge (dict "tokens" $tokens) $http) }}
{{- end }}
{{- range $key, $_ := $added }}{{ $text = regexReplaceAll (printf `(?m)^%s:.*\n(([ \t#-].*)?\n)*` $key) $text "" }}{{ end }}
{{- trimSuffix "\n" $text }}
{{- with $added }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end }}

{{- /* Helm sorts keys, and reads YAML 1.1, where yes is true and 010 is 8. This refuses what that may have changed. */ -}}
{{- define "recalld.unchanged" -}}
{{- $names := list "classes" "positive" "aliases" "abstain" "default" "class" "value" "labels" "fields" "segments" "show" "baseline" "judges" "topics" "token" "read_token" "password" }}
{{- $advice := "Give `config` as text, after `config: |`" }}
{{- $path := .path }}
{{- if kindIs "map" .value }}
{{- $starts := list }}
{{- range $key, $inner := .value }}
{{- if has $key (list "true" "false") }}
{{- fail (printf "%s has the key %s, which is also what Helm makes of yes, no, on, off, y and n. %s." $path $key $advice) }}
{{- end }}
{{- if and (eq $path "config.models") (regexMatch `[*?]` $key) }}
{{- $start := regexFind `^[^*?]*` $key }}
{{- $end := regexFind `[^*?]*$` $key }}
{{- range $starts }}
{{- if and (or (hasPrefix .start $start) (hasPrefix $start .start)) (or (hasSuffix .end $end) (hasSuffix $end .end)) }}
{{- fail (printf "A model may match both %q and %q, so their order counts, and Helm does not keep it. %s." .key $key $advice) }}
{{- end }}
{{- end }}
{{- $starts = append $starts (dict "key" $key "start" $start "end" $end) }}
{{- end }}
{{- if and (regexMatch `\.(aliases|costs|threshold|models)$` $path) (regexMatch `^([89]|[0-9]{2,})$` $key) }}
{{- fail (printf "%s has the key %s, and Helm reads 010 as 8. %s." $path $key $advice) }}
{{- end }}
{{- $isName := and (ne $path "config.models") (or $.isName (has $key $names)) }}
{{- include "recalld.unchanged" (dict "value" $inner "path" (printf "%s.%s" $path $key) "isName" $isName) }}
{{- end }}
{{- else if kindIs "slice" .value }}
{{- range .value }}{{ include "recalld.unchanged" (dict "value" . "path" $path "isName" $.isName) }}{{ end }}
{{- else if and .isName (or (kindIs "bool" .value) (and (kindIs "float64" .value) (not (regexMatch `^-?[0-7]$` (toString .value))))) }}
{{- fail (printf "%s has %v, but Helm reads yes as true and 010 as 8. %s, or put it in quotes." $path .value $advice) }}
{{- end }}
{{- end }}
