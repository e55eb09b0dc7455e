# Stamps workloads with who last changed their spec, and when.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: last-changed
spec:
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, statefulsets, daemonsets]
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [cronjobs]
  variables:
    # A write that leaves the spec alone, by a controller or a GitOps tool, keeps the old stamp.
    - name: kept
      expression: >-
        oldObject != null && oldObject.?spec == object.?spec
          ? oldObject.metadata.?annotations.orValue({}) : {}
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{metadata: Object.metadata{annotations: {
            'usher.dev/changed-by':
              string(variables.kept[?'usher.dev/changed-by'].orValue(request.userInfo.username)),
            'usher.dev/changed-at':
              string(variables.kept[?'usher.dev/changed-at'].orValue(string(timestamp(int(now())))))
          }}}
