# Two gateways on PostgreSQL behind one Service, with TLS and passwords.
# Replace each example.com, and make the secrets skep-tls and skep-postgres: see docs/production.md.

apiVersion: v1
kind: ConfigMap
metadata:
  name: skep
data:
  skep.toml: |
    [server]
    bind = "0.0.0.0"
    port = 10000
    # Below the volume's root, since Skep must own it.
    data_dir = "/var/lib/skep/data"
    drain_timeout = "5m"

    [metastore]
    # The password is in PGPASSWORD.
    url = "postgres://skep@db.example.com/skep?sslmode=verify-full&sslrootcert=/etc/skep/postgres/ca.pem"

    [auth]
    methods = ["password"]

    [tls]
    certificate = "/etc/skep/tls/tls.crt"
    key = "/etc/skep/tls/tls.key"
    required = true

    [spill]
    folders = ["/var/cache/skep"]
    max_size = "20GiB"
---
# Both gateways mount it, so it needs a storage class with ReadWriteMany and working locks.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: skep
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: skep
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: skep }
  template:
    metadata:
      labels: { app.kubernetes.io/name: skep }
    spec:
      # Longer than preStop and server.drain_timeout together.
      terminationGracePeriodSeconds: 330
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: skep }
      containers:
        - name: gateway
          # No image is published. Build conf/container/Containerfile, and push it to your own registry.
          image: registry.example.com/skep:0.1.0
          args:
            - serve
            - --config=/etc/skep/settings/skep.toml
            - --set=audit.file=/var/lib/skep/data/audit-$(POD_NAME).log
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: { name: skep-postgres, key: password }
          ports:
            - { name: skep, containerPort: 10000 }
          startupProbe:
            httpGet: { path: /health, port: skep, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /health, port: skep, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /ready, port: skep, scheme: HTTPS }
            timeoutSeconds: 5
            periodSeconds: 5
          lifecycle:
            # SIGTERM makes the gateway refuse new sessions, so the Service must first stop sending them.
            preStop:
              exec: { command: [sleep, "10"] }
          # Skep's own memory limits follow from this one.
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/skep/settings, readOnly: true }
            - { name: tls, mountPath: /etc/skep/tls, readOnly: true }
            - { name: postgres, mountPath: /etc/skep/postgres, readOnly: true }
            - { name: data, mountPath: /var/lib/skep }
            - { name: spill, mountPath: /var/cache/skep }
            - { name: temporary, mountPath: /tmp }
      volumes:
        - name: settings
          configMap: { name: skep }
        - name: tls
          secret: { secretName: skep-tls }
        - name: postgres
          secret:
            secretName: skep-postgres
            items: [{ key: ca.pem, path: ca.pem }]
        - name: data
          persistentVolumeClaim: { claimName: skep }
        - name: spill
          emptyDir: {}
        - name: temporary
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: skep
spec:
  selector: { app.kubernetes.io/name: skep }
  # A statement and its result are on one gateway, and some clients come back for them on another socket.
  sessionAffinity: ClientIP
  ports:
    - { name: skep, port: 10000, targetPort: skep }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: skep
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: skep }
