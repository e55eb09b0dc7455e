# Containers run only images from the listed registries. Set `registries`.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: allowed-registries
spec:
  description: Images come from the registries that the cluster trusts
  severity: high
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
    # Each is a host, or a host and a path. nginx is docker.io/library/nginx.
    - name: registries
      expression: "['registry.example.com']"
    - name: containers
      expression: |
        object.spec.?initContainers.orValue([]) + object.spec.?containers.orValue([]) +
        object.spec.?ephemeralContainers.orValue([])
    - name: oldImages
      expression: |
        oldObject == null ? [] : ['initContainers', 'containers', 'ephemeralContainers']
          .map(list, oldObject.spec[?list].orValue([]).map(c, c.image)).flatten()
    - name: allowedRegistry
      expression: |
        variables.containers.filter(c, !(c.image in variables.oldImages) && !(isImage(c.image) &&
          variables.registries.exists(allowed,
            (image(c.image).registry() + '/' + image(c.image).repository() + '/')
              .startsWith(allowed.lowerAscii() + (allowed.endsWith('/') ? '' : '/')))))
          .map(c, 'container ' + c.name + ' runs ' + c.image)
  validations:
    - name: allowed-registry
      expression: size(variables.allowedRegistry) == 0
      message: use an image from an allowed registry
      messageExpression: "variables.allowedRegistry.join(', ') + ': use an image from ' + variables.registries.join(' or ')"
