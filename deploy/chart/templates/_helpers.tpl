{{- define "usher.name" -}}
{{ .Values.nameOverride | default .Release.Name }}
{{- end }}

{{- define "usher.selector" -}}
app.kubernetes.io/name: usher
app.kubernetes.io/instance: {{ include "usher.name" . }}
{{- end }}

{{/* Empty if the chart is switched off. The values of an earlier release do not say. */}}
{{- define "usher.enabled" -}}
{{ if ne (toString .Values.enabled) "false" }}true{{ end }}
{{- end }}

{{- define "usher.serviceAccountName" -}}
{{ (.Values.serviceAccount).name | default (include "usher.name" .) }}
{{- end }}

{{/*
The metadata of an object, given .root and, if it has them, its .suffix, .labels, .annotations and .namespaced.
With every replica dead the cluster-scoped objects can still be changed, because Usher exempts them by name.
*/}}
{{- define "usher.metadata" -}}
{{- $root := .root }}
{{- $own := include "usher.selector" $root | fromYaml }}
{{- $_ := set $own "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- $_ := set $own "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- $metadata := dict "name" (.name | default (print (include "usher.name" $root) (.suffix | default ""))) }}
{{- $_ := set $metadata "labels" (merge $own (.labels | default dict) ($root.Values.commonLabels | default dict)) }}
{{- with merge (dict) (.annotations | default dict) ($root.Values.commonAnnotations | default dict) }}
{{- $_ := set $metadata "annotations" . }}
{{- end }}
{{- if .namespaced }}
{{- $_ := set $metadata "namespace" $root.Release.Namespace }}
{{- end -}}
metadata: {{- toYaml $metadata | nindent 2 }}
{{- end }}

{{/* The CustomResourceDefinition in .text, with the common labels and annotations. */}}
{{- define "usher.definition" -}}
{{- $definition := fromYaml .text }}
{{- range $field, $common := dict "labels" .root.Values.commonLabels "annotations" .root.Values.commonAnnotations }}
{{- if $common }}
{{- $_ := set $definition.metadata $field (merge (get $definition.metadata $field | default dict) $common) }}
{{- end }}
{{- end }}
{{- toYaml $definition }}
{{- end }}

{{/* A registry takes the place of any that the repository names. */}}
{{- define "usher.image" -}}
{{- $image := .Values.image }}
{{- $name := $image.repository }}
{{- with (.Values.global).imageRegistry | default $image.registry }}
{{- $name = print (trimSuffix "/" .) "/" (regexReplaceAll `^(localhost|[^/]*[.:][^/]*)/` $name "") }}
{{- end }}
{{- $name }}
{{- if or $image.tag (not $image.digest) }}:{{ $image.tag | default .Chart.AppVersion }}{{ end }}
{{- with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "usher.webhookPort" -}}
{{ ternary .Values.ports.hostWebhook .Values.ports.webhook .Values.hostNetwork }}
{{- end }}

{{/* Another tool's mode, given its values. Empty if it is off, as it is in the values of a release that did not have it. */}}
{{- define "usher.mode" -}}
{{- $mode := .mode | default "off" }}
{{- if ne $mode "off" }}{{ $mode }}{{ end }}
{{- end }}
