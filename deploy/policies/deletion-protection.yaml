# An object labelled `usher.dev/protected: "true"` cannot be deleted until the label is removed.
# A Namespace that holds one stays Terminating when it is deleted, so label the Namespace too.
# Keep the label out of Pod templates, or no rollout can replace their Pods.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: deletion-protection
spec:
  description: Protected objects are not deleted by accident
  severity: high
  matchConstraints:
    objectSelector:
      matchLabels: {usher.dev/protected: "true"}
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [DELETE], resources: ["*"]}
  validations:
    - name: not-protected
      expression: "false"
      reason: Forbidden
      message: it is protected; remove its label usher.dev/protected first
