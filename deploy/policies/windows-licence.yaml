# Windows virtual machines never hold more vCPUs than the licensed Nodes have CPUs.
# See docs/windows-licence.md.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: windows-licence
spec:
  validationActions: [Deny]
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [kubevirt.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [virtualmachineinstances]
  capacity:
    unit: vCPU
    demand: "kubevirt.isWindows(object) ? kubevirt.vcpus(object) : 0"
    nodes:
      selector:
        matchLabels: {image_type: windows}
      supply: quantity(node.status.capacity.cpu)
    # These tell the user at `kubectl apply`, rather than in an event of a stuck child.
    prechecks:
      # `status.created` says that it has an instance, whatever its run strategy.
      - resourceRules:
          - apiGroups: [kubevirt.io]
            apiVersions: [v1]
            operations: [CREATE, UPDATE]
            resources: [virtualmachines]
        demand: |
          kubevirt.isWindows(object) && (
            object.spec.?running.orValue(false) == true ||
            !(object.spec.?runStrategy.orValue('Halted') in ['Halted', 'Manual']) ||
            object.?status.?created.orValue(false) == true
          ) ? kubevirt.vcpus(object) : 0
      - resourceRules:
          - apiGroups: [pool.kubevirt.io]
            apiVersions: [v1alpha1, v1beta1]
            operations: [CREATE, UPDATE]
            resources: [virtualmachinepools]
        demand: |
          kubevirt.isWindows(object) && (
            object.spec.virtualMachineTemplate.spec.?running.orValue(false) == true ||
            !(object.spec.virtualMachineTemplate.spec.?runStrategy.orValue('Halted') in ['Halted', 'Manual'])
          ) ? kubevirt.vcpus(object) * object.spec.?replicas.orValue(1) : 0
      - resourceRules:
          - apiGroups: [kubevirt.io]
            apiVersions: [v1]
            operations: [CREATE, UPDATE]
            resources: [virtualmachineinstancereplicasets]
        demand: |
          kubevirt.isWindows(object) ? kubevirt.vcpus(object) * object.spec.?replicas.orValue(1) : 0
  # An instance has no status subresource, so each write of its status is an UPDATE. With this
  # condition the API server calls Usher only for growth, and an outage cannot freeze what runs.
  # The API server has no `kubevirt.*`, so the condition restates them: change it with the demands.
  matchConditions:
    - name: windows-may-grow
      expression: |
        [[object, oldObject]
          .map(o, o == null ? dyn({}) : o)
          // Where each kind keeps its parts.
          .map(o, {
            'object': o,
            'kind': dyn(o.?kind.orValue('')),
            'vm': dyn(o.?spec.?virtualMachineTemplate.?spec.or(o.?spec).orValue({}))
          })
          .map(m, {
            'object': m.object,
            'kind': m.kind,
            'vm': m.vm,
            'instance': m.kind == 'VirtualMachineInstance' ? m.object : dyn(m.vm.?template.orValue({}))
          })
          // What the demand is made of. Doubles cannot overflow.
          .map(m, {
            'windows': dyn(
              [
                m.vm.?preference.?name,
                m.instance.?metadata.?annotations[?'vm.kubevirt.io/os'],
                m.instance.?metadata.?annotations[?'kubevirt.io/cluster-preference-name'],
                m.instance.?metadata.?annotations[?'kubevirt.io/preference-name']
              ].exists(name, string(name.orValue('')).lowerAscii().startsWith('windows')) ||
              [
                m.instance.?spec.?domain.?features.?hyperv,
                m.instance.?spec.?domain.?features.?hypervPassthrough,
                m.instance.?spec.?domain.?clock.?timer.?hyperv
              ].exists(feature, feature.orValue(null) != null) ||
              m.instance.?spec.?volumes.orValue([]).exists(v,
                v.?sysprep.orValue(null) != null ||
                string(v.?dataVolume.?name.orValue('')).lowerAscii() == 'windows-drivers-disk')),
            'machines': dyn(
              m.kind == 'VirtualMachineInstance'
                ? (m.object.?status.?phase.orValue('') in ['Succeeded', 'Failed'] ? 0 : 1)
                : m.kind == 'VirtualMachineInstanceReplicaSet' ||
                  m.vm.?running.orValue(false) == true ||
                  !(m.vm.?runStrategy.orValue('Halted') in ['Halted', 'Manual']) ||
                  m.object.?status.?created.orValue(false) == true
                ? int(m.object.?spec.?replicas.orValue(1)) : 0),
            'instancetype': dyn(
              ['kind', 'name', 'inferFromVolume'].map(key, m.vm.?instancetype[?key].orValue(''))),
            'topologies': dyn(
              [m.instance.?spec.?domain.?cpu, m.object.?status.?currentCPUTopology]
                .map(t, ['sockets', 'cores', 'threads'].map(key, double(t[?key].orValue(0))))
                .map(n, n.all(factor, factor == 0.0) ? 0.0
                  : [n[0], 1.0].max() * [n[1], 1.0].max() * [n[2], 1.0].max())),
            'cpu': dyn(string(m.instance.?spec.?domain.?resources.?limits.?cpu
              .or(m.instance.?spec.?domain.?resources.?requests.?cpu).orValue(1)))
          })
          .map(m, {
            'machines': m.windows ? m.machines : dyn(0),
            'instancetype': m.instancetype,
            'vcpus': dyn([
              1.0,
              double(m.topologies[1]),
              m.topologies[0] > 0.0 ? double(m.topologies[0])
                : isQuantity(m.cpu) ? quantity(m.cpu).asApproximateFloat() : 1e30
            ].max())
          })
        // The new one against the old.
        ].exists(m, m[0].machines > 0 && (
          m[0].machines > m[1].machines ||
          m[0].vcpus > m[1].vcpus ||
          m[0].instancetype != m[1].instancetype))
