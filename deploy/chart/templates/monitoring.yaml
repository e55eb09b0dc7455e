{{- $name := include "usher.name" . }}
{{- $labels := include "usher.labels" . | fromYaml }}
{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.serviceMonitor.enabled }}
{{- $documents := .Files.Get "files/servicemonitor.yaml" | splitList "\n---\n" }}
{{- $service := first $documents | fromYaml }}
{{- $monitor := last $documents | fromYaml }}
{{- range list $service.metadata.labels $service.spec.selector $monitor.spec.selector.matchLabels }}
{{- $_ := set . "app.kubernetes.io/instance" $name }}
{{- end }}
{{- $_ := set $service "metadata" (dict "name" (print $name "-metrics") "namespace" .Release.Namespace "labels" (merge $service.metadata.labels $labels)) }}
{{- $_ := set $monitor "metadata" (dict "name" $name "namespace" .Release.Namespace "labels" (merge (dict) $monitoring.serviceMonitor.labels $labels)) }}
---
{{ toYaml $service }}
---
{{ toYaml $monitor }}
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
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (dict) $monitoring.alerts.labels $labels | toYaml | nindent 4 }}
spec: {{- $rules | trim | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (dict) $monitoring.dashboard.labels $labels | toYaml | nindent 4 }}
data:
  usher.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
