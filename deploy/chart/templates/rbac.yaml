{{- if include "usher.enabled" . }}
{{- $name := include "usher.name" . }}
{{- $account := include "usher.serviceAccountName" . }}
{{- if ne (toString (.Values.serviceAccount).create) "false" }}
apiVersion: v1
kind: ServiceAccount
{{ include "usher.metadata" (dict "root" . "namespaced" true "name" $account "labels" (.Values.serviceAccount).labels "annotations" (.Values.serviceAccount).annotations) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "usher.metadata" (dict "root" . "namespaced" true) }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, patch, delete]}
  # The probe is a dry run of creating a ConfigMap.
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [list, watch, create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-certificates], verbs: [update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-trusted-roots], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "usher.metadata" (dict "root" . "namespaced" true) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ .Release.Namespace }}}]
---
# It also owns the webhook configurations, so that they go when the release does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "usher.metadata" (dict "root" . "suffix" "-base") }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - {apiGroups: [usher.dev], resources: [admissionpolicies, admissionexceptions, namespacedadmissionexceptions], verbs: [list, watch]}
  - apiGroups: [usher.dev]
    resources: [admissionpolicies/status, admissionexceptions/status, namespacedadmissionexceptions/status]
    verbs: [update]
  # The leader keeps the library's policies as the values say.
  - {apiGroups: [usher.dev], resources: [admissionpolicies], resourceNames: {{ include "usher.libraryNames" . }}, verbs: [delete]}
  {{- with keys (.Values.policies | default dict) | sortAlpha }}
  - {apiGroups: [usher.dev], resources: [admissionpolicies], resourceNames: {{ toJson . }}, verbs: [create, patch, update]}
  {{- end }}
  {{- if .Values.rbac.podPullSecrets }}
  - {apiGroups: [""], resources: [secrets, serviceaccounts], verbs: [get]}
  {{- end }}
  {{- if (.Values.events).enabled }}
  - {apiGroups: [""], resources: [events], verbs: [get, create, update]}
  {{- end }}
  - {apiGroups: [usher.dev], resources: [capacityledgers], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [usher.dev], resources: [capacityledgers/status], verbs: [update]}
  # For the authorizer in policies.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  # What the shipped policies count and look up.
  - {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [kubevirt.io], resources: [virtualmachineinstances], verbs: [list, watch]}
  - apiGroups: [instancetype.kubevirt.io]
    resources: [virtualmachineinstancetypes, virtualmachineclusterinstancetypes]
    verbs: [list, watch]
  # The scan reads workloads, and writes reports.
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list]}
  - {apiGroups: [openreports.io], resources: [reports, clusterreports], verbs: [list, create]}
  - {apiGroups: [openreports.io], resources: [reports, clusterreports], resourceNames: [{{ $name }}], verbs: [update, delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [{{ $name }}-base], verbs: [get]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list, watch, create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    # The further ones exist only while the webhooks do not fit in the first.
    resourceNames: [{{ $name }}{{ range untilStep 1 32 1 }}, {{ printf "%s.part-%02d" $name . }}{{ end }}]
    verbs: [update, delete]
  {{- with include "usher.mode" (.Values.gatekeeper | default dict) }}
  - {apiGroups: [templates.gatekeeper.sh], resources: [constrainttemplates], verbs: [list, watch]}
  - {apiGroups: [constraints.gatekeeper.sh], resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: [mutations.gatekeeper.sh], resources: [assign, assignmetadata, modifyset, assignimage], verbs: [get, list, watch]}
  - {apiGroups: [expansion.gatekeeper.sh], resources: [expansiontemplate], verbs: [list, watch]}
  - {apiGroups: [config.gatekeeper.sh], resources: [configs], verbs: [list, watch]}
  - {apiGroups: [syncset.gatekeeper.sh], resources: [syncsets], verbs: [list, watch]}
  {{- if eq . "enforce" }}
  - {apiGroups: [templates.gatekeeper.sh], resources: [constrainttemplates/status], verbs: [update]}
  - {apiGroups: [constraints.gatekeeper.sh, mutations.gatekeeper.sh, expansion.gatekeeper.sh], resources: ["*/status"], verbs: [update]}
  # One for each template. RBAC cannot narrow this to a group.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create, update, delete]}
  {{- end }}
  {{- end }}
  {{- with include "usher.mode" (.Values.kyverno | default dict) }}
  - {apiGroups: [policies.kyverno.io], resources: ["*"], verbs: [get, list, watch]}
  # Usher does not run these, and reports that.
  - apiGroups: [kyverno.io]
    resources: [clusterpolicies, policies, policyexceptions, cleanuppolicies, clustercleanuppolicies]
    verbs: [list, watch]
  {{- if eq . "enforce" }}
  - apiGroups: [policies.kyverno.io]
    resources: [validatingpolicies/status, mutatingpolicies/status, namespacedvalidatingpolicies/status, namespacedmutatingpolicies/status]
    verbs: [update]
  {{- end }}
  {{- end }}
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "usher.metadata" (dict "root" .) }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {usher.dev/aggregate-to: {{ $name }}}
{{- range list $name (print $name "-base") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "usher.metadata" (dict "root" $ "name" .) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ . }}}
subjects: [{kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ $.Release.Namespace }}}]
{{- end }}
{{- end }}
