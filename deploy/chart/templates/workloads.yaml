{{- if include "usher.enabled" . }}
{{- $name := include "usher.name" . }}
{{- $split := .Values.workers.enabled }}
{{ include "usher.workload" (dict "root" . "name" $name "component" "gateway" "role" (ternary "gateway" "all" $split) "size" .Values) }}
{{- if $split }}
---
{{ include "usher.workload" (dict "root" . "name" (print $name "-worker") "component" "worker" "role" "worker" "size" .Values.workers) }}
{{- end }}
{{- end }}
