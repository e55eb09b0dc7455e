{{- $name := include "usher.name" . }}
# Whoever may view a namespace sees its reports and its exceptions.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-viewer
  labels: {{- include "usher.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [usher.dev], resources: [namespacedadmissionexceptions], verbs: [get, list, watch]}
  - {apiGroups: [openreports.io], resources: [reports], verbs: [get, list, watch]}
---
# For a ClusterRoleBinding. It is also what `usher check --cluster` needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-policy-reader
  labels: {{- include "usher.labels" . | nindent 4 }}
rules:
  - {apiGroups: [usher.dev], resources: [admissionpolicies, admissionexceptions], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list]}
---
# For a RoleBinding, in each namespace whose team may write its own exceptions.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-exception-writer
  labels: {{- include "usher.labels" . | nindent 4 }}
    {{- if .Values.rbac.adminsWriteExceptions }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  - apiGroups: [usher.dev]
    resources: [namespacedadmissionexceptions]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
