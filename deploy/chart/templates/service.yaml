apiVersion: v1
kind: Service
{{ include "usher.namespaced" . }}
spec:
  selector:
    {{- include "usher.selector" . | nindent 4 }}
    app.kubernetes.io/component: gateway
  ports:
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
