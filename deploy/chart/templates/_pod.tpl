{{- define "usher.pod" -}}
{{- $values := .root.Values }}
{{- $name := include "usher.name" .root }}
{{- $port := include "usher.webhookPort" .root }}
{{- $mounted := include "usher.mounted" .root | fromYamlArray -}}
serviceAccountName: {{ include "usher.serviceAccountName" .root | quote }}
priorityClassName: {{ $values.priorityClassName | default $name }}
# Kubernetes would set USHER_* variables for the Service, and those are Usher's flags.
enableServiceLinks: false
# The delay, then the longest that a review can take.
terminationGracePeriodSeconds: {{ add $values.shutdownDelaySeconds 40 }}
{{- if $values.hostNetwork }}
hostNetwork: true
{{- end }}
{{- with $values.dnsPolicy | default (and $values.hostNetwork "ClusterFirstWithHostNet") }}
dnsPolicy: {{ . }}
{{- end }}
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
securityContext: {{- mergeOverwrite $restricted ($values.podSecurityContext | default dict) | toYaml | nindent 2 }}
topologySpreadConstraints: {{- include "usher.spread" . | nindent 2 }}
{{- with concat ((($values.global).imagePullSecrets) | default list) ($values.imagePullSecrets | default list) }}
imagePullSecrets:
  {{- range . }}
  - {{ ternary (dict "name" .) . (kindIs "string" .) | toJson }}
  {{- end }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "dnsConfig" }}
{{- with get $values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
containers:
  - name: usher
    image: {{ include "usher.image" .root | quote }}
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
      {{- range $mounted }}
      {{- toYaml .flags | nindent 6 }}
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
    {{- $locked := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
    securityContext: {{- mergeOverwrite $locked ($values.securityContext | default dict) | toYaml | nindent 6 }}
    {{- $mounts := $values.extraVolumeMounts | default list }}
    {{- $volumes := $values.extraVolumes | default list }}
    {{- range $mounted }}
    {{- $mounts = append $mounts (dict "name" .volume.name "mountPath" .path "readOnly" true) }}
    {{- $volumes = append $volumes .volume }}
    {{- end }}
    {{- with $mounts }}
    volumeMounts: {{- toYaml . | nindent 6 }}
    {{- end }}
{{- with $volumes }}
volumes: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The Secrets and ConfigMaps that the values name, each with its path and the flags that use it. */}}
{{- define "usher.mounted" -}}
{{- with .Values.tls.secretName }}
- volume: {name: tls, secret: {secretName: {{ quote . }}}}
  path: /tls
  flags: [--tls-cert=/tls/tls.crt, --tls-key=/tls/tls.key, --tls-ca=/tls/ca.crt]
{{- end }}
{{- with .Values.tls.clientCA }}
{{- if and .secretName .configMapName }}
{{- fail "tls.clientCA: give secretName or configMapName, not both" }}
{{- else if or .secretName .configMapName }}
- volume:
    name: client-ca
    {{- if .secretName }}
    secret: {secretName: {{ quote .secretName }}}
    {{- else }}
    configMap: {name: {{ quote .configMapName }}}
    {{- end }}
  path: /client-ca
  flags: [{{ printf "--client-ca=/client-ca/%s" (.key | default "ca.crt") | quote }}]
{{- end }}
{{- end }}
{{- $configMaps := .Values.policyConfigMaps | default list }}
{{- if .Values.policyFiles }}
{{- $configMaps = append $configMaps (print (include "usher.name" .) "-policy-files") }}
{{- end }}
{{- range $index, $name := uniq $configMaps }}
- volume: {name: policy-files-{{ $index }}, configMap: {name: {{ quote $name }}}}
  path: /policy-files/{{ $name }}
  flags: [--policies=/policy-files/{{ $name }}]
{{- end }}
{{- end }}

{{/* A constraint that names no pods gets the Deployment's own. */}}
{{- define "usher.spread" -}}
{{- $constraints := .root.Values.topologySpreadConstraints | default list | deepCopy }}
{{- if not $constraints }}
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
{{- $constraints = append $constraints (dict "topologyKey" . "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "matchLabelKeys" (list "pod-template-hash")) }}
{{- end }}
{{- end }}
{{- range $constraints }}
{{- $_ := set . "labelSelector" (.labelSelector | default (dict "matchLabels" (fromYaml $.selector))) }}
{{- end }}
{{- toYaml $constraints }}
{{- end }}
