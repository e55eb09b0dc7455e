{{- /*
Copy this into the templates of your application's chart. Before an install or an upgrade it waits
until Usher has verified the release's images, so that no Pod has to. It takes two values:

  usherWarm.image    Usher's own image, which your policies must admit
  usherWarm.images   the images to verify
*/}}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $name := print .Release.Name "-usher-warm" }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "annotations" $hook | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ $metadata }}
---
# A dry run needs the same permission as the real thing.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ $metadata }}
rules: [{apiGroups: [""], resources: [pods], verbs: [create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}]
---
apiVersion: batch/v1
kind: Job
metadata: {{ dict "name" $name "namespace" .Release.Namespace "annotations" (merge (dict "helm.sh/hook-weight" "1") $hook) | toJson }}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      containers:
        - name: warm
          image: {{ required "usherWarm.image is needed" .Values.usherWarm.image | quote }}
          args: {{ concat (list "warm" "--timeout=4m") .Values.usherWarm.images | toJson }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
