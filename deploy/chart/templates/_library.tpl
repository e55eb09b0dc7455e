{{/* The names of the policies in the library, as a JSON list. */}}
{{- define "usher.libraryNames" -}}
{{- $names := list }}
{{- range $path, $_ := .Files.Glob "files/policies/*.yaml" }}
{{- $names = append $names (base $path | trimSuffix ".yaml") }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{/* The spec of the library's policy .name, with the .settings from the values, as JSON. */}}
{{- define "usher.libraryPolicy" -}}
{{- $source := .root.Files.Get (printf "files/policies/%s.yaml" .name) }}
{{- if not $source }}
{{- fail (printf "policies.%s: there is no such policy; there are %s" .name (include "usher.libraryNames" .root)) }}
{{- end }}
{{- $settings := .settings }}
{{- if kindIs "string" $settings }}
{{- $settings = dict "action" $settings }}
{{- end }}
{{- $spec := mergeOverwrite (fromYaml $source).spec (deepCopy (omit $settings "action" "variables")) }}
{{- $_ := set $spec "validationActions" (list $settings.action) }}
{{- $variables := dict }}
{{- /* A variable can be set if it is a plain list, map or string, and only to the same. */}}
{{- range $spec.variables }}
{{- if regexMatch `^(\['[^']*'\]|\{'[^']*': '[^']*'\}|'[^']*')$` .expression }}
{{- $_ := set $variables .name . }}
{{- end }}
{{- end }}
{{- range $variable, $value := $settings.variables }}
{{- if not (hasKey $variables $variable) }}
{{- fail (printf "policies.%s.variables: the policy has no variable %q to set" $.name $variable) }}
{{- end }}
{{- $example := (get $variables $variable).expression }}
{{- if ne (kindOf $value) (kindOf (fromYaml (print "value: " $example)).value) }}
{{- fail (printf "policies.%s.variables.%s: give it in the form %s" $.name $variable $example) }}
{{- end }}
{{- /* JSON is also CEL. */}}
{{- $_ := set (get $variables $variable) "expression" (toJson $value) }}
{{- end }}
{{- range $variable, $definition := $variables }}
{{- $isExample := and (contains "example.com" $definition.expression) (not (hasKey ($settings.variables | default dict) $variable)) }}
{{- if and $isExample (eq $settings.action "Deny") }}
{{- fail (printf "policies.%s.variables.%s: set it, since %s is only an example" $.name $variable $definition.expression) }}
{{- end }}
{{- end }}
{{- toJson $spec }}
{{- end }}
