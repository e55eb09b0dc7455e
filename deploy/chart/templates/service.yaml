{{- if include "usher.enabled" . }}
apiVersion: v1
kind: Service
{{ include "usher.metadata" (dict "root" . "namespaced" true "labels" (.Values.service).labels "annotations" (.Values.service).annotations) }}
spec:
  selector:
    {{- include "usher.selector" . | nindent 4 }}
    app.kubernetes.io/component: gateway
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
{{- end }}
