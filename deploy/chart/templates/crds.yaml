{{- /* A template, unlike a file in crds/, is upgraded. Its annotations keep it from being deleted. */}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/crds.yaml" }}
{{- end }}
