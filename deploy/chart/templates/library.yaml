{{- if include "usher.enabled" . }}
{{- /* The leader makes the policies: on a first install their kind does not exist yet. */}}
apiVersion: v1
kind: ConfigMap
{{ include "usher.metadata" (dict "root" . "namespaced" true "suffix" "-library") }}
{{- $data := dict }}
{{- range $name, $settings := .Values.policies }}
{{- if $settings }}
{{- $_ := set $data $name (include "usher.libraryPolicy" (dict "root" $ "name" $name "settings" $settings)) }}
{{- end }}
{{- end }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
