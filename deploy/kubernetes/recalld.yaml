---
# Source: recalld/templates/recalld.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: recalld
data:
  config.yaml: |
    kafka:
      bootstrap_servers: kafka:9092
      topics:
      - predictions
    listen: 0.0.0.0:9721
    log:
      format: json
    objectives:
    - max_drop: 0.05
      metric: recall
    state: /var/lib/recalld/recalld.db
---
# Source: recalld/templates/recalld.yaml
apiVersion: v1
kind: Service
metadata:
  name: recalld
  labels: {app.kubernetes.io/name: recalld}
spec:
  selector: {app.kubernetes.io/name: recalld}
  ports:
    - {name: http, port: 9721, targetPort: http}
---
# Source: recalld/templates/recalld.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: recalld
spec:
  serviceName: recalld
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: recalld}
  template:
    metadata:
      labels: {app.kubernetes.io/name: recalld}
      annotations:
        checksum/config: 4e8637efb557a2a48d615079baf16c507e2acfe4b10a6262eefed7636fdad1a0
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: recalld
          image: "recalld:0.1.0"
          args: [run, -c, /etc/recalld/config.yaml]
          envFrom:
            - secretRef: {name: "recalld", optional: true}
          ports:
            - {name: http, containerPort: 9721}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            periodSeconds: 2
            failureThreshold: 900  # an upgrade migrates the state before the port opens
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            timeoutSeconds: 5
          readinessProbe:
            # Through an outage of Kafka a pod still takes posts, and its page says what is wrong.
            httpGet: {path: "/readyz?only=store", port: http, scheme: HTTP}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1216Mi
            requests:
              cpu: 250m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/recalld, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: state, mountPath: /var/lib/recalld}
      volumes:
        - name: config
          configMap: {name: recalld}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
