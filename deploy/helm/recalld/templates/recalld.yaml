{{- if and (gt (int .Values.replicas) 1) (not .Values.postgres.secret) }}
{{- fail "Replicas share their state in PostgreSQL, so set postgres.secret." }}
{{- end }}
{{- $name := include "recalld.name" . }}
{{- $memory := dig "limits" "memory" 402653184 (include "recalld.given" . | fromJson) | int64 }}
{{- $scheme := include "recalld.scheme" . | upper }}
{{- $limit := dict "limits" (dict "memory" (printf "%dMi" (add 256 (div (mul $memory 5) 2097152)))) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
data:
  config.yaml: |
    {{- include "recalld.config" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: { {{- include "recalld.labels" . -}} }
spec:
  selector: { {{- include "recalld.labels" . -}} }
  ports:
    - {name: http, port: 9721, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
spec:
  serviceName: {{ $name }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: { {{- include "recalld.labels" . -}} }
  template:
    metadata:
      labels: { {{- include "recalld.labels" . -}} }
      annotations:
        {{- merge (dict "checksum/config" (include "recalld.settings" . | sha256sum)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      {{- range $key, $value := dict "imagePullSecrets" .Values.image.pullSecrets "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "affinity" .Values.affinity }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: recalld
          image: {{ printf "%s:%s" .Values.image.repository (toString (.Values.image.tag | default .Chart.AppVersion)) | quote }}
          args: [run, -c, /etc/recalld/config.yaml]
          {{- with .Values.envSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}, optional: true}
            {{- end }}
          {{- end }}
          {{- if .Values.postgres.secret }}
          env:
            - name: RECALLD_STATE
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.postgres.secret }}, key: {{ quote .Values.postgres.key }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 9721}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 900  # an upgrade migrates the state before the port opens
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            # Through an outage of Kafka a pod still takes posts, and its page says what is wrong.
            httpGet: {path: "/readyz?only=store", port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          resources:
            {{- merge (deepCopy .Values.resources) $limit | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/recalld, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if not .Values.postgres.secret }}
            - {name: state, mountPath: /var/lib/recalld}
            {{- end }}
            {{- range $at, $team := .Values.teams }}
            - {name: team-{{ $at }}, mountPath: /etc/recalld-teams/{{ include "recalld.team" $team }}, readOnly: true}
            {{- end }}
            {{- if .Values.tokens }}
            - {name: tokens, mountPath: /etc/recalld-tokens, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
        - name: config
          configMap: {name: {{ $name }}}
        - name: tmp
          emptyDir: {}
        {{- range $at, $team := .Values.teams }}
        - name: team-{{ $at }}
          configMap: {name: {{ include "recalld.team" $team | quote }}, optional: true}
        {{- end }}
        {{- with .Values.tokens }}
        - name: tokens
          projected:
            sources:
              {{- range . }}
              - secret:
                  name: {{ required "each of `tokens` needs a secret" .secret | quote }}
                  items: [{key: {{ .key | default "token" | quote }}, path: {{ quote .name }}}]
              {{- end }}
        {{- end }}
  {{- if not .Values.postgres.secret }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.persistence.size }}}
  {{- end }}
