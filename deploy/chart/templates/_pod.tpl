{{- define "usher.pod" -}}
{{- $values := .root.Values }}
{{- $name := include "usher.name" .root }}
{{- $port := include "usher.webhookPort" .root -}}
serviceAccountName: {{ $name }}
priorityClassName: {{ $values.priorityClassName | default $name }}
# Kubernetes would set USHER_* variables for the Service, and those are Usher's flags.
enableServiceLinks: false
# The delay, then the longest that a review can take.
terminationGracePeriodSeconds: {{ add $values.shutdownDelaySeconds 40 }}
{{- if $values.hostNetwork }}
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet
{{- end }}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    matchLabelKeys: [pod-template-hash]
    labelSelector:
      matchLabels: {{- $.selector | nindent 8 }}
  {{- end }}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with get $values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
containers:
  - name: usher
    image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    args:
      - serve
      - --cluster
      - --name={{ $name }}
      - --owner={{ $name }}-base
      - --listen=[::]:{{ $port }}
      - --admin-listen=[::]:{{ $values.ports.admin }}
      - --peer-listen=[::]:{{ $values.ports.peer }}
      - --role={{ .role }}
      - --webhook-timeout={{ $values.webhookTimeout }}
      - --shutdown-delay={{ $values.shutdownDelaySeconds }}s
      - --log-format={{ $values.logFormat }}
      {{- if ($values.events).enabled }}
      - --events
      {{- end }}
      {{- with include "usher.mode" ($values.gatekeeper | default dict) }}
      - --gatekeeper={{ . }}
      {{- with $values.gatekeeper.failurePolicy }}
      - --gatekeeper-failure-policy={{ . }}
      {{- end }}
      {{- with $values.gatekeeper.operations }}
      - --gatekeeper-operations={{ join "," . }}
      {{- end }}
      {{- with $values.gatekeeper.namespace }}
      - --gatekeeper-namespace={{ . }}
      {{- end }}
      {{- with $values.gatekeeper.exemptNamespaces }}
      - --gatekeeper-exempt-namespaces={{ join "," . }}
      {{- end }}
      {{- end }}
      {{- with include "usher.mode" ($values.kyverno | default dict) }}
      - --kyverno={{ . }}
      {{- with $values.kyverno.namespace }}
      - --kyverno-namespace={{ . }}
      {{- end }}
      {{- with $values.kyverno.exceptionNamespace }}
      - --kyverno-exception-namespace={{ . }}
      {{- end }}
      {{- range $key, $flag := dict "namespacedResources" "namespaced-resources" "ignoredResources" "ignored-resources" "imagePullSecrets" "image-pull-secrets" }}
      {{- if kindIs "slice" (get $values.kyverno $key) }}
      - --kyverno-{{ $flag }}={{ join "," (get $values.kyverno $key) }}
      {{- end }}
      {{- end }}
      {{- end }}
      {{- with $values.exemptNamespaces }}
      - --exempt-namespaces={{ join "," . }}
      {{- end }}
      {{- if $values.tls.secretName }}
      - --tls-cert=/tls/tls.crt
      - --tls-key=/tls/tls.key
      - --tls-ca=/tls/ca.crt
      {{- end }}
      {{- range $values.extraArgs }}
      - {{ quote . }}
      {{- end }}
    env:
      - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
      - {name: POD_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
      {{- with $values.extraEnv }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
    ports:
      - {name: webhook, containerPort: {{ $port }}, protocol: TCP}
      - {name: admin, containerPort: {{ $values.ports.admin }}, protocol: TCP}
      - {name: peer, containerPort: {{ $values.ports.peer }}, protocol: TCP}
    readinessProbe:
      httpGet: {path: /readyz, port: admin}
      periodSeconds: 2
      timeoutSeconds: 2
    livenessProbe:
      httpGet: {path: /livez, port: admin}
      timeoutSeconds: 5
    resources: {{- toYaml .size.resources | nindent 6 }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    {{- with $values.tls.secretName }}
    volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
volumes: [{name: tls, secret: {secretName: {{ quote . }}}}]
    {{- end }}
{{- end }}
