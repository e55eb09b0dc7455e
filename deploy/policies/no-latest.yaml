# No image is named by the tag `latest`, or by none.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: no-latest
spec:
  description: Images name the version that is to run
  severity: medium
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
    - name: containers
      expression: |
        object.spec.?initContainers.orValue([]) + object.spec.?containers.orValue([]) +
        object.spec.?ephemeralContainers.orValue([])
    - name: oldImages
      expression: |
        oldObject == null ? [] : ['initContainers', 'containers', 'ephemeralContainers']
          .map(list, oldObject.spec[?list].orValue([]).map(c, c.image)).flatten()
    - name: pinnedTag
      expression: |
        variables.containers.filter(c, !(c.image in variables.oldImages) && isImage(c.image) && image(c.image).tag() == 'latest')
          .map(c, 'container ' + c.name + ' runs ' + c.image)
  validations:
    - name: pinned-tag
      expression: size(variables.pinnedTag) == 0
      message: name a version or a digest, not the latest
      messageExpression: "variables.pinnedTag.join(', ') + ': name a version or a digest, not the latest'"
