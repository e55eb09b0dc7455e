# Gives every container a seccomp profile and, where it can do without, no privilege escalation.
# What a container or its Pod already says is kept.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: container-defaults
spec:
  reinvocationPolicy: IfNeeded # Also covers sidecars that later webhooks inject.
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
  variables:
    - name: lists
      expression: >-
        object.spec.?os.name.orValue('') == 'windows' ? [] :
        oldObject == null ? ['containers', 'initContainers'] : ['ephemeralContainers']
    # A container that exists cannot be changed, and new ones are added at the end.
    - name: existing
      expression: "oldObject == null ? 0 : size(oldObject.spec.?ephemeralContainers.orValue([]))"
    - name: new
      expression: >-
        variables.lists.map(list, object.spec[?list].orValue([]).transformList(index, container,
          index >= variables.existing,
          {'path': dyn('/spec/' + list + '/' + string(index) + '/securityContext'), 'is': dyn(container)}
        )).flatten()
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.new.filter(c, !has(c.is.securityContext))
            .map(c, JSONPatch{op: 'add', path: c.path, value: {}})
          + variables.new.filter(c,
              !c.is.?securityContext.seccompProfile.hasValue()
              && !object.spec.?securityContext.seccompProfile.hasValue())
            .map(c, JSONPatch{op: 'add', path: c.path + '/seccompProfile', value: {'type': 'RuntimeDefault'}})
          + variables.new.filter(c,
              !c.is.?securityContext.allowPrivilegeEscalation.hasValue()
              && !c.is.?securityContext.privileged.orValue(false)
              && !c.is.?securityContext.capabilities.add.orValue([]).exists(a, a.endsWith('SYS_ADMIN')))
            .map(c, JSONPatch{op: 'add', path: c.path + '/allowPrivilegeEscalation', value: false})
