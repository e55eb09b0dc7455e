apiVersion: v1
kind: Pod
metadata:
  name: ledger-api-5c8f7d9b64-q7wzn
  namespace: billing
  labels:
    app.kubernetes.io/name: ledger-api
    app.kubernetes.io/version: 2.8.3
    pod-template-hash: 5c8f7d9b64
    team: accounts
  annotations:
    example.com/owner: accounts@example.com
spec:
  serviceAccountName: ledger-api
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 20000
    runAsGroup: 20000
    fsGroup: 20000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: api
      image: registry.example.com/billing/ledger-api:2.8.3
      imagePullPolicy: Always
      args: [serve, --port=8080, --settings=/etc/ledger/settings.toml]
      ports: [{name: http, containerPort: 8080}]
      env:
        - {name: REGION, value: eu-west}
        - name: DATABASE_PASSWORD
          valueFrom: {secretKeyRef: {name: ledger-database, key: password}}
      resources:
        requests: {cpu: 500m, memory: 384Mi}
        limits: {cpu: "2", memory: 768Mi}
      livenessProbe: {httpGet: {path: /live, port: 8080}}
      readinessProbe: {httpGet: {path: /ready, port: 8080}}
      volumeMounts:
        - {name: settings, mountPath: /etc/ledger, readOnly: true}
        - {name: scratch, mountPath: /tmp}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
    - name: proxy
      image: registry.example.com/platform/mesh-proxy:1.19.0
      imagePullPolicy: Always
      ports: [{name: mesh, containerPort: 15001}]
      resources:
        requests: {cpu: 50m, memory: 64Mi}
        limits: {cpu: 200m, memory: 128Mi}
      livenessProbe: {tcpSocket: {port: 15001}}
      readinessProbe: {httpGet: {path: /ready, port: 15021}}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
  volumes:
    - {name: settings, configMap: {name: ledger-api}}
    - {name: scratch, emptyDir: {sizeLimit: 256Mi}}
