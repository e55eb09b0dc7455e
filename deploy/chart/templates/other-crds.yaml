{{- if include "usher.enabled" . }}
{{- /* The definitions of other tools' kinds. One that is not this release's is left as it is. Their annotations keep them from being deleted. */}}
{{- range $tool := list "gatekeeper" "kyverno" }}
{{- if (get $.Values $tool | default dict).installDefinitions }}
{{- range $.Files.Get (printf "files/%s-crds.yaml" $tool) | splitList "---\n" | compact }}
{{- $stored := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (fromYaml .).metadata.name }}
{{- if or (not $stored) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $stored) $.Release.Name) }}
---
{{ include "usher.definition" (dict "root" $ "text" .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
