# Every Pod needs a `team` label. Namespaces labelled `webhook-skip` are passed over.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: team-label
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions:
        - {key: webhook-skip, operator: DoesNotExist}
  validations:
    - expression: has(object.metadata.labels) && 'team' in object.metadata.labels
      message: Team label not set on pod
