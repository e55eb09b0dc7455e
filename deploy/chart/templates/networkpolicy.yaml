{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "usher.namespaced" . }}
spec:
  podSelector:
    matchLabels: {{- include "usher.selector" . | nindent 6 }}
  policyTypes: [Ingress]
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
{{- end }}
