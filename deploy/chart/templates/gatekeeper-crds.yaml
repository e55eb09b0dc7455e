{{- /* One that is not this release's is left as it is. Their annotations keep them from being deleted. */}}
{{- if (.Values.gatekeeper).installDefinitions }}
{{- range .Files.Get "files/gatekeeper-crds.yaml" | splitList "---\n" | compact }}
{{- $stored := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (fromYaml .).metadata.name }}
{{- if or (not $stored) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $stored) $.Release.Name) }}
---
{{ . }}
{{- end }}
{{- end }}
{{- end }}
