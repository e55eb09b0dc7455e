{{- /* The leader makes the policies: on a first install their kind does not exist yet. */}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "usher.name" . }}-library
  namespace: {{ .Release.Namespace }}
  labels: {{- include "usher.labels" . | nindent 4 }}
{{- $data := dict }}
{{- range $name, $settings := .Values.policies }}
{{- if $settings }}
{{- $_ := set $data $name (include "usher.libraryPolicy" (dict "root" $ "name" $name "settings" $settings)) }}
{{- end }}
{{- end }}
data: {{- toYaml $data | nindent 2 }}
