{{- if include "usher.enabled" . }}
{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "usher.metadata" (dict "root" .) }}
value: 1000000000
description: Usher must be scheduled before the pods that it has to admit.
{{- end }}
{{- end }}
