{{- if include "usher.enabled" . }}
{{- /* Writes held in admission keep their seats, and Usher's own would queue behind them. */}}
{{- if .Values.flowSchema.enabled }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
{{ include "usher.metadata" (dict "root" .) }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 100}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
{{ include "usher.metadata" (dict "root" .) }}
spec:
  matchingPrecedence: 700
  priorityLevelConfiguration: {name: {{ include "usher.name" . }}}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ include "usher.serviceAccountName" . | quote }}, namespace: {{ .Release.Namespace }}}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: ["*"]}
{{- end }}
{{- end }}
