# Pods labelled `usher.dev/sidecar: "true"` get a sidecar that starts before their other containers.
# Set `image`, and change the container to suit.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: sidecar
spec:
  description: Pods that ask for it get the sidecar
  matchConstraints:
    objectSelector:
      matchLabels: {usher.dev/sidecar: "true"}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: has-none-yet
      expression: "!(object.spec.?initContainers.orValue([]) + object.spec.containers).exists(c, c.name == 'sidecar')"
  variables:
    - name: image
      expression: "'registry.example.com/platform/sidecar:1.0'"
  mutations:
    # An apply configuration cannot set a container's capabilities, which are an atomic list.
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          (has(object.spec.initContainers) ? [] : [JSONPatch{op: 'add', path: '/spec/initContainers', value: []}]) +
          [JSONPatch{op: 'add', path: '/spec/initContainers/0', value: {
            'name': 'sidecar',
            'image': variables.image,
            'restartPolicy': 'Always',
            'resources': {'requests': {'cpu': '10m', 'memory': '32Mi'}, 'limits': {'memory': '64Mi'}},
            'securityContext': {
              'runAsNonRoot': true,
              'allowPrivilegeEscalation': false,
              'capabilities': {'drop': ['ALL']},
              'seccompProfile': {'type': 'RuntimeDefault'}
            }
          }}]
