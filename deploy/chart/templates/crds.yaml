{{- if include "usher.enabled" . }}
{{- /* A template, unlike a file in crds/, is upgraded. Its annotations keep it from being deleted. */}}
{{- if .Values.crds.install }}
{{- range .Files.Get "files/crds.yaml" | splitList "---\n" | compact }}
---
{{ include "usher.definition" (dict "root" $ "text" .) }}
{{- end }}
{{- end }}
{{- end }}
