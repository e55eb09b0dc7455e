{{- define "usher.name" -}}
{{ .Values.nameOverride | default .Release.Name }}
{{- end }}

{{- define "usher.selector" -}}
app.kubernetes.io/name: usher
app.kubernetes.io/instance: {{ include "usher.name" . }}
{{- end }}

{{- define "usher.labels" -}}
{{ include "usher.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a cluster-scoped object. With every replica dead these can still be changed, because Usher exempts them by name. */}}
{{- define "usher.metadata" -}}
metadata:
  name: {{ include "usher.name" . }}
  labels: {{- include "usher.labels" . | nindent 4 }}
{{- end }}

{{- define "usher.namespaced" -}}
{{ include "usher.metadata" . }}
  namespace: {{ .Release.Namespace }}
{{- end }}

{{- define "usher.webhookPort" -}}
{{ ternary .Values.ports.hostWebhook .Values.ports.webhook .Values.hostNetwork }}
{{- end }}

{{/* Another tool's mode, given its values. Empty if it is off, as it is in the values of a release that did not have it. */}}
{{- define "usher.mode" -}}
{{- $mode := .mode | default "off" }}
{{- if ne $mode "off" }}{{ $mode }}{{ end }}
{{- end }}
