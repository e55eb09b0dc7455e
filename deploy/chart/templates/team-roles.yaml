{{- if include "usher.enabled" . }}
# Whoever may view a namespace sees its reports and its exceptions.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "usher.metadata" (dict "root" . "suffix" "-viewer" "labels" (dict "rbac.authorization.k8s.io/aggregate-to-view" "true")) }}
rules:
  - {apiGroups: [usher.dev], resources: [namespacedadmissionexceptions], verbs: [get, list, watch]}
  - {apiGroups: [openreports.io], resources: [reports], verbs: [get, list, watch]}
---
# For a ClusterRoleBinding. It is also what `usher check --cluster` needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "usher.metadata" (dict "root" . "suffix" "-policy-reader") }}
rules:
  - {apiGroups: [usher.dev], resources: [admissionpolicies, admissionexceptions], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list]}
---
# For a RoleBinding, in each namespace whose team may write its own exceptions.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{- $forAdmins := dict "rbac.authorization.k8s.io/aggregate-to-admin" "true" }}
{{ include "usher.metadata" (dict "root" . "suffix" "-exception-writer" "labels" (and .Values.rbac.adminsWriteExceptions $forAdmins)) }}
rules:
  - apiGroups: [usher.dev]
    resources: [namespacedadmissionexceptions]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
