# New Pods get the listed labels of their Namespace, in place of any value of their own.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: namespace-labels
spec:
  description: Pods carry their Namespace's labels
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: labels
      expression: "['team']"
    - name: copied
      expression: namespaceObject.metadata.?labels.orValue({}).transformMap(key, value, key in variables.labels, value)
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: "size(variables.copied) == 0 ? Object{} : Object{metadata: Object.metadata{labels: variables.copied}}"
