{{- if include "usher.enabled" . }}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "usher.metadata" (dict "root" . "namespaced" true) }}
spec:
  podSelector:
    matchLabels: {{- include "usher.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    {{- range $port, $from := dict "webhook" .Values.networkPolicy.webhookFrom "admin" .Values.networkPolicy.adminFrom }}
    - ports: [{port: {{ $port }}, protocol: TCP}]
      {{- with $from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    - ports: [{port: peer, protocol: TCP}]
      from:
        - podSelector:
            matchLabels: {{- include "usher.selector" . | nindent 14 }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    - ports: [{port: peer, protocol: TCP}]
      to:
        - podSelector:
            matchLabels: {{- include "usher.selector" $ | nindent 14 }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
