{{- if include "usher.enabled" . }}
{{- with .Values.policyFiles }}
apiVersion: v1
kind: ConfigMap
{{ include "usher.metadata" (dict "root" $ "namespaced" true "suffix" "-policy-files") }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
