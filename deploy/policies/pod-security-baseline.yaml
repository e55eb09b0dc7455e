# The Baseline profile of Kubernetes 1.34's Pod Security Standards.
# An exception can lift single controls by their names.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: pod-security-baseline
spec:
  description: Pods meet the Baseline Pod Security Standard
  severity: high
  helpURL: https://kubernetes.io/docs/concepts/security/pod-security-standards/#baseline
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
    # The securityContext of each container, and then of the Pod too.
    - name: each
      expression: |
        variables.containers.map(c, {'name': 'container ' + c.name, 'context': c.?securityContext.orValue({})})
    - name: all
      expression: |
        [{'name': 'the Pod', 'context': object.spec.?securityContext.orValue({})}] + variables.each
    # What breaks each control.
    - name: hostProcess
      expression: |
        variables.all.filter(it, it.context.?windowsOptions.?hostProcess.orValue(false)).map(it, it.name)
    - name: privileged
      expression: |
        variables.each.filter(it, it.context.?privileged.orValue(false)).map(it, it.name)
    - name: capabilities
      expression: |
        variables.each.filter(it, !sets.contains([
          'AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE', 'SETFCAP',
          'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT'
        ], it.context.?capabilities.?add.orValue([]))).map(it, it.name)
    - name: hostPath
      expression: |
        object.spec.?volumes.orValue([]).filter(v, has(v.hostPath)).map(v, 'volume ' + v.name)
    - name: hostPorts
      expression: |
        variables.containers.filter(c, c.?ports.orValue([]).exists(port, port.?hostPort.orValue(0) != 0))
          .map(c, 'container ' + c.name)
    - name: hostProbes
      expression: |
        variables.containers.filter(c,
          [?c.?livenessProbe, ?c.?readinessProbe, ?c.?startupProbe, ?c.?lifecycle.?postStart, ?c.?lifecycle.?preStop]
            .exists(call, call.?httpGet.?host.orValue('') != '' || call.?tcpSocket.?host.orValue('') != ''))
          .map(c, 'container ' + c.name)
    - name: appArmor
      expression: |
        variables.all.filter(it, it.context.?appArmorProfile.?type == optional.of('Unconfined')).map(it, it.name) +
        object.metadata.?annotations.orValue({}).transformList(key, profile,
          key.startsWith('container.apparmor.security.beta.kubernetes.io/') &&
            !(profile in ['', 'runtime/default'] || profile.startsWith('localhost/')),
          'annotation ' + key)
    - name: seLinux
      expression: |
        variables.all.filter(it, it.context.?seLinuxOptions.optMap(options,
          options.?user.orValue('') != '' || options.?role.orValue('') != '' ||
          !(options.?type.orValue('') in ['', 'container_t', 'container_init_t', 'container_kvm_t', 'container_engine_t'])
        ).orValue(false)).map(it, it.name)
    - name: procMount
      expression: |
        variables.each.filter(it, it.context.?procMount.orValue('Default') != 'Default').map(it, it.name)
    - name: seccomp
      expression: |
        variables.all.filter(it, it.context.?seccompProfile.?type == optional.of('Unconfined')).map(it, it.name)
    - name: sysctls
      expression: |
        object.spec.?securityContext.?sysctls.orValue([]).filter(sysctl, !(sysctl.name in [
          'kernel.shm_rmid_forced', 'net.ipv4.ip_local_port_range', 'net.ipv4.ip_local_reserved_ports',
          'net.ipv4.ip_unprivileged_port_start', 'net.ipv4.ping_group_range', 'net.ipv4.tcp_fin_timeout',
          'net.ipv4.tcp_keepalive_intvl', 'net.ipv4.tcp_keepalive_probes', 'net.ipv4.tcp_keepalive_time',
          'net.ipv4.tcp_rmem', 'net.ipv4.tcp_syncookies', 'net.ipv4.tcp_wmem'
        ])).map(sysctl, 'sysctl ' + sysctl.name)
  validations:
    - name: host-network
      expression: "!object.spec.?hostNetwork.orValue(false)"
      message: remove spec.hostNetwork
    - name: host-pid
      expression: "!object.spec.?hostPID.orValue(false)"
      message: remove spec.hostPID
    - name: host-ipc
      expression: "!object.spec.?hostIPC.orValue(false)"
      message: remove spec.hostIPC
    - name: host-process
      expression: size(variables.hostProcess) == 0
      message: remove securityContext.windowsOptions.hostProcess
      messageExpression: "variables.hostProcess.join(', ') + ': remove securityContext.windowsOptions.hostProcess'"
    - name: privileged
      expression: size(variables.privileged) == 0
      message: remove securityContext.privileged
      messageExpression: "variables.privileged.join(', ') + ': remove securityContext.privileged'"
    - name: capabilities
      expression: size(variables.capabilities) == 0
      message: remove from securityContext.capabilities.add what containers do not get by default, and NET_RAW
      messageExpression: "variables.capabilities.join(', ') + ': remove from securityContext.capabilities.add what containers do not get by default, and NET_RAW'"
    - name: host-path
      expression: size(variables.hostPath) == 0
      message: replace hostPath, for example with emptyDir or a persistentVolumeClaim
      messageExpression: "variables.hostPath.join(', ') + ': replace hostPath, for example with emptyDir or a persistentVolumeClaim'"
    - name: host-ports
      expression: size(variables.hostPorts) == 0
      message: remove hostPort, and use a Service
      messageExpression: "variables.hostPorts.join(', ') + ': remove hostPort, and use a Service'"
    - name: host-probes
      expression: size(variables.hostProbes) == 0
      message: remove host from probes and lifecycle hooks
      messageExpression: "variables.hostProbes.join(', ') + ': remove host from probes and lifecycle hooks'"
    - name: app-armor
      expression: size(variables.appArmor) == 0
      message: use the AppArmor profile RuntimeDefault or Localhost
      messageExpression: "variables.appArmor.join(', ') + ': use the AppArmor profile RuntimeDefault or Localhost'"
    - name: se-linux
      expression: size(variables.seLinux) == 0
      message: in securityContext.seLinuxOptions, remove user and role, and use the type container_t
      messageExpression: "variables.seLinux.join(', ') + ': in securityContext.seLinuxOptions, remove user and role, and use the type container_t'"
    - name: proc-mount
      expression: size(variables.procMount) == 0
      message: remove securityContext.procMount
      messageExpression: "variables.procMount.join(', ') + ': remove securityContext.procMount'"
    - name: seccomp
      expression: size(variables.seccomp) == 0
      message: change securityContext.seccompProfile.type to RuntimeDefault or Localhost
      messageExpression: "variables.seccomp.join(', ') + ': change securityContext.seccompProfile.type to RuntimeDefault or Localhost'"
    - name: sysctls
      expression: size(variables.sysctls) == 0
      message: remove unsafe sysctls from spec.securityContext
      messageExpression: "variables.sysctls.join(', ') + ': remove unsafe sysctls from spec.securityContext'"
