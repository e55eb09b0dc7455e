# Images of the listed registries are pulled from their mirrors. Set `mirrors`.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: registry-mirror
spec:
  description: Images are pulled through the mirror
  reinvocationPolicy: IfNeeded # Also covers sidecars that are injected later.
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
  matchConditions:
    # An older Pod can still be labelled, and lose its finalizers.
    - name: runs-something-new
      expression: |
        oldObject == null || ['initContainers', 'containers', 'ephemeralContainers'].exists(list,
          object.spec[?list].orValue([]).map(c, c.?image.orValue('')) !=
          oldObject.spec[?list].orValue([]).map(c, c.?image.orValue('')))
  variables:
    # nginx:1.29 becomes registry.example.com/docker.io/library/nginx:1.29.
    - name: mirrors
      expression: "{'docker.io': 'registry.example.com/docker.io'}"
    - name: oldImages
      expression: |
        oldObject == null ? [] : ['initContainers', 'containers', 'ephemeralContainers']
          .map(list, oldObject.spec[?list].orValue([]).map(c, c.image)).flatten()
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |
          ['initContainers', 'containers', 'ephemeralContainers'].map(list,
            object.spec[?list].orValue([]).transformList(index, c,
              !(c.image in variables.oldImages) && isImage(c.image) && image(c.image).registry() in variables.mirrors,
              JSONPatch{
                op: 'replace',
                path: '/spec/' + list + '/' + string(index) + '/image',
                value: variables.mirrors[image(c.image).registry()] + '/' + image(c.image).repository() +
                  (image(c.image).digest() == '' ? ':' + image(c.image).tag() : '@' + image(c.image).digest())
              })).flatten()
