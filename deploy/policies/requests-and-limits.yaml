# Every container asks for CPU and memory, and has a memory limit, unless its Pod does as a whole.
# No CPU limit is required, since it slows a container even while the Node is idle.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: requests-and-limits
spec:
  description: Containers say what they need, so that they can be scheduled
  severity: medium
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: containers
      expression: |
        object.spec.?initContainers.orValue([]) + object.spec.?containers.orValue([])
    - name: cpuRequest
      expression: |
        object.spec.?resources.?requests.?cpu.or(object.spec.?resources.?limits.?cpu).hasValue() ? [] :
        variables.containers.filter(c, !c.?resources.?requests.?cpu.hasValue()).map(c, 'container ' + c.name)
    - name: memoryRequest
      expression: |
        object.spec.?resources.?requests.?memory.or(object.spec.?resources.?limits.?memory).hasValue() ? [] :
        variables.containers.filter(c, !c.?resources.?requests.?memory.hasValue()).map(c, 'container ' + c.name)
    - name: memoryLimit
      expression: |
        object.spec.?resources.?limits.?memory.hasValue() ? [] :
        variables.containers.filter(c, !c.?resources.?limits.?memory.hasValue()).map(c, 'container ' + c.name)
  validations:
    - name: cpu-request
      expression: size(variables.cpuRequest) == 0
      message: set resources.requests.cpu
      messageExpression: "variables.cpuRequest.join(', ') + ': set resources.requests.cpu'"
    - name: memory-request
      expression: size(variables.memoryRequest) == 0
      message: set resources.requests.memory
      messageExpression: "variables.memoryRequest.join(', ') + ': set resources.requests.memory'"
    - name: memory-limit
      expression: size(variables.memoryLimit) == 0
      message: set resources.limits.memory
      messageExpression: "variables.memoryLimit.join(', ') + ': set resources.limits.memory'"
