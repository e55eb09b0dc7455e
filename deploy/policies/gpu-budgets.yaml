# Each team's unfinished Pods never ask for more GPUs than its budget. A team is all the namespaces
# with one value of the label `team`. See docs/capacity.md.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: gpu-budgets
spec:
  validationActions: [Deny]
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  # The API server evaluates these, so an outage of Usher blocks only new Pods that want a GPU.
  matchConditions:
    # A Pod's GPUs cannot change. Remove this if you group by a Pod's labels, which an update can change.
    - name: is-new
      expression: request.operation == 'CREATE'
    - name: wants-a-gpu
      expression: |
        (object.spec.?initContainers.orValue([]) + object.spec.containers)
          .exists(c, c.?resources.?limits[?'nvidia.com/gpu'].hasValue())
  capacity:
    unit: GPU
    # The Pod's peak, as the scheduler counts it. Containers start in order, and each needs its own
    # GPUs beside those of the earlier ones that stay: the sidecars and the main containers.
    demand: |
      object.?status.?phase.orValue('') in ['Succeeded', 'Failed'] ? 0 :
      [(object.spec.?initContainers.orValue([]) + object.spec.containers).transformList(i, c, {
        'gpus': quantity(string(c.?resources.?limits[?'nvidia.com/gpu'].orValue(0))).asInteger(),
        'stays': i >= size(object.spec.?initContainers.orValue([])) ||
          c.?restartPolicy.orValue('') == 'Always'
      })].map(started, started.transformList(i, c,
        c.gpus + started.slice(0, i).filter(e, e.stays).map(e, e.gpus).sum()).max())[0]
    groupBy: namespaceObject.metadata.labels.?team.orValue('no-team')
    limit: 8
    # The teams with a budget of their own.
    limits:
      no-team: 0
