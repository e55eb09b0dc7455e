# A Deployment or StatefulSet with several replicas has a PodDisruptionBudget that selects its Pods.
# Apply the budget first. kubectl scale and autoscalers write only /scale, and are not checked.
# See docs/lookups.md.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: required-pdb
spec:
  description: Workloads say how many of their Pods a drain may stop
  severity: low
  validationActions: [Deny]
  failurePolicy: Fail
  allowExistingViolations: true
  matchConstraints:
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets]}
  matchConditions:
    - name: has-several-replicas
      expression: object.spec.?replicas.orValue(1) > 1
  lookups:
    - name: budgets
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      fields: [spec.selector]
  variables:
    - name: labels
      expression: object.spec.template.?metadata.?labels.orValue({})
  validations:
    # A budget without a selector selects no Pod, and one with an empty selector all.
    - name: has-budget
      expression: |
        lookups.budgets.list(request.namespace).exists(budget,
          budget.?spec.?selector.hasValue() &&
          budget.spec.selector.?matchLabels.orValue({}).all(key, value,
            key in variables.labels && variables.labels[key] == value) &&
          budget.spec.selector.?matchExpressions.orValue([]).all(term,
            (term.operator in ['In', 'Exists']) ==
            (term.key in variables.labels &&
              (term.operator in ['Exists', 'DoesNotExist'] || variables.labels[term.key] in term.values))))
      message: it has several replicas, and no PodDisruptionBudget in its namespace selects its Pods; create one first
