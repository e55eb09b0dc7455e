# Every Pod has the listed labels, each with a value.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: required-labels
spec:
  description: Pods say what they are part of
  severity: low
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: labels
      expression: "['app.kubernetes.io/name']"
    - name: missing
      expression: variables.labels.filter(label, object.metadata.?labels[?label].orValue('') == '')
  validations:
    - name: has-labels
      expression: size(variables.missing) == 0
      message: a required label is missing
      messageExpression: "'add to the labels of the Pod: ' + variables.missing.join(', ')"
