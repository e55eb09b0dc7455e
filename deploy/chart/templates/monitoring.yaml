{{- if include "usher.enabled" . }}
{{- $name := include "usher.name" . }}
{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor.enabled }}
{{- $documents := .Files.Get "files/servicemonitor.yaml" | splitList "\n---\n" }}
{{- $service := first $documents | fromYaml }}
{{- $monitor := last $documents | fromYaml }}
{{- $_ := set $service.spec.selector "app.kubernetes.io/instance" $name }}
{{- $selected := set $monitor.spec.selector.matchLabels "usher.dev/installation" $name }}
{{- range $field, $value := pick $monitoring.serviceMonitor "interval" "scrapeTimeout" }}
{{- if $value }}
{{- $_ := set (first $monitor.spec.endpoints) $field $value }}
{{- end }}
{{- end }}
---
{{ omit $service "metadata" | toYaml }}
{{ include "usher.metadata" (dict "root" . "namespaced" true "suffix" "-metrics" "labels" $selected) }}
---
{{ omit $monitor "metadata" | toYaml }}
{{ include "usher.metadata" (dict "root" . "namespaced" true "labels" $monitoring.serviceMonitor.labels) }}
{{- end }}
{{- if $monitoring.alerts.enabled }}
{{- /* Every selector gets the namespace, so that one installation cannot hide another's fault. */}}
{{- $scope := printf "namespace=%q" .Release.Namespace }}
{{- $rules := .Files.Get "files/alerts.yaml" }}
{{- $rules = regexReplaceAll `(usher_[a-z_]+)\{` $rules (print "${1}{" $scope ",") }}
{{- $rules = regexReplaceAll `(usher_[a-z_]+)([)\[])` $rules (print "${1}{" $scope "}${2}") }}
{{- with $monitoring.alerts.runbookBaseURL }}
{{- $rules = replace "runbook_url: " (print "runbook_url: " (trimSuffix "/" .) "/") $rules }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "usher.metadata" (dict "root" . "namespaced" true "labels" $monitoring.alerts.labels) }}
spec: {{- $rules | trim | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "usher.metadata" (dict "root" . "namespaced" true "suffix" "-dashboard" "labels" $monitoring.dashboard.labels) }}
data:
  usher.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
