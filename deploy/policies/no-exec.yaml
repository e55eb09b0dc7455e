# No one runs a command in the Pods of a namespace labelled `usher.dev/no-exec: "true"`.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: no-exec
spec:
  description: Pods in this namespace run only what they were deployed with
  severity: high
  matchConstraints:
    namespaceSelector:
      matchLabels: {usher.dev/no-exec: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [pods/exec, pods/attach]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
  validations:
    - name: exec
      expression: request.operation != 'CONNECT'
      reason: Forbidden
      message: kubectl exec and attach are off here; use kubectl logs
      messageExpression: |
        object.?container.optMap(name, 'container ' + name + ': ').orValue('') +
        'kubectl exec and attach are off here; use kubectl logs'
    - name: debug
      expression: request.operation == 'CONNECT'
      reason: Forbidden
      message: kubectl debug is off here; use kubectl logs
