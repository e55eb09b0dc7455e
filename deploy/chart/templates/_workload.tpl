{{/* A Deployment with its PodDisruptionBudget and HorizontalPodAutoscaler. */}}
{{- define "usher.workload" -}}
{{- $root := .root }}
{{- $selector := print (include "usher.selector" $root) "\napp.kubernetes.io/component: " .component }}
{{- $metadata := dict "root" $root "name" .name "namespaced" true }}
apiVersion: apps/v1
kind: Deployment
{{ include "usher.metadata" (merge (dict "annotations" $root.Values.deploymentAnnotations) $metadata) }}
spec:
  {{- if not .size.autoscaling.enabled }}
  replicas: {{ .size.replicas }}
  {{- end }}
  # Time for every node to route to a new pod before an old one stops.
  minReadySeconds: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (fromYaml $selector) $root.Values.podLabels ($root.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      {{- with merge (dict) $root.Values.podAnnotations ($root.Values.commonAnnotations | default dict) }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec: {{- include "usher.pod" (merge (dict "selector" $selector) .) | nindent 6 }}
{{- if .size.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "usher.metadata" $metadata }}
spec:
  {{- if kindIs "invalid" .size.podDisruptionBudget.minAvailable }}
  maxUnavailable: {{ .size.podDisruptionBudget.maxUnavailable }}
  {{- else }}
  minAvailable: {{ .size.podDisruptionBudget.minAvailable }}
  {{- end }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- if .size.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "usher.metadata" $metadata }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .name }}}
  minReplicas: {{ .size.replicas }}
  maxReplicas: {{ max .size.replicas .size.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .size.autoscaling.targetCPUUtilizationPercentage }}}
{{- end }}
{{- end }}
