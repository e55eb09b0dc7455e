apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-privileged}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          !(has(c.securityContext) && has(c.securityContext.privileged)) ||
          !c.securityContext.privileged)
      messageExpression: object.kind + '/' + object.metadata.name + ' has a privileged container'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-privileged}
spec: {policyName: no-privileged, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-escalation}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          has(c.securityContext) && has(c.securityContext.allowPrivilegeEscalation) &&
          !c.securityContext.allowPrivilegeEscalation)
      messageExpression: object.kind + '/' + object.metadata.name + ' must set allowPrivilegeEscalation to false'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-escalation}
spec: {policyName: no-escalation, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: read-only-root}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          has(c.securityContext) && has(c.securityContext.readOnlyRootFilesystem) &&
          c.securityContext.readOnlyRootFilesystem)
      messageExpression: object.kind + '/' + object.metadata.name + ' must have read-only root filesystems'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: read-only-root}
spec: {policyName: read-only-root, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: run-as-non-root}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          has(c.securityContext) && has(c.securityContext.runAsNonRoot)
            ? c.securityContext.runAsNonRoot
            : has(variables.spec.securityContext) && has(variables.spec.securityContext.runAsNonRoot) &&
              variables.spec.securityContext.runAsNonRoot)
      messageExpression: object.kind + '/' + object.metadata.name + ' must set runAsNonRoot'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: run-as-non-root}
spec: {policyName: run-as-non-root, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: high-user-id}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          has(c.securityContext) && has(c.securityContext.runAsUser)
            ? c.securityContext.runAsUser >= 10000
            : has(variables.spec.securityContext) && has(variables.spec.securityContext.runAsUser) &&
              variables.spec.securityContext.runAsUser >= 10000)
      messageExpression: object.kind + '/' + object.metadata.name + ' must run as a user from 10000 up'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: high-user-id}
spec: {policyName: high-user-id, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: high-group-id}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          has(c.securityContext) && has(c.securityContext.runAsGroup)
            ? c.securityContext.runAsGroup >= 10000
            : has(variables.spec.securityContext) && has(variables.spec.securityContext.runAsGroup) &&
              variables.spec.securityContext.runAsGroup >= 10000)
      messageExpression: object.kind + '/' + object.metadata.name + ' must run as a group from 10000 up'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: high-group-id}
spec: {policyName: high-group-id, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: seccomp-profile}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          has(c.securityContext) && has(c.securityContext.seccompProfile)
            ? c.securityContext.seccompProfile.type in ['RuntimeDefault', 'Localhost']
            : has(variables.spec.securityContext) && has(variables.spec.securityContext.seccompProfile) &&
              variables.spec.securityContext.seccompProfile.type in ['RuntimeDefault', 'Localhost'])
      messageExpression: object.kind + '/' + object.metadata.name + ' must have a seccomp profile'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: seccomp-profile}
spec: {policyName: seccomp-profile, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: drop-capabilities}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          has(c.securityContext) && has(c.securityContext.capabilities) &&
          has(c.securityContext.capabilities.drop) &&
          c.securityContext.capabilities.drop.exists(name, name == 'ALL'))
      messageExpression: object.kind + '/' + object.metadata.name + ' must drop all capabilities'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: drop-capabilities}
spec: {policyName: drop-capabilities, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: added-capabilities}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          !(has(c.securityContext) && has(c.securityContext.capabilities)) ||
          !has(c.securityContext.capabilities.add) ||
          c.securityContext.capabilities.add.all(name, name in ['NET_BIND_SERVICE', 'CHOWN']))
      messageExpression: object.kind + '/' + object.metadata.name + ' adds a forbidden capability'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: added-capabilities}
spec: {policyName: added-capabilities, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: default-proc-mount}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          !(has(c.securityContext) && has(c.securityContext.procMount)) ||
          c.securityContext.procMount == 'Default')
      messageExpression: object.kind + '/' + object.metadata.name + ' unmasks /proc'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: default-proc-mount}
spec: {policyName: default-proc-mount, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-host-namespaces}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
  validations:
    - expression: |-
        (!has(variables.spec.hostNetwork) || !variables.spec.hostNetwork) &&
        (!has(variables.spec.hostPID) || !variables.spec.hostPID) &&
        (!has(variables.spec.hostIPC) || !variables.spec.hostIPC)
      messageExpression: object.kind + '/' + object.metadata.name + ' shares a namespace with its host'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-host-namespaces}
spec: {policyName: no-host-namespaces, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-host-ports}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          !has(c.ports) || c.ports.all(p, !has(p.hostPort) || p.hostPort == 0))
      messageExpression: object.kind + '/' + object.metadata.name + ' uses a host port'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-host-ports}
spec: {policyName: no-host-ports, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: unprivileged-ports}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          !has(c.ports) || c.ports.all(p, p.containerPort >= 1024))
      messageExpression: object.kind + '/' + object.metadata.name + ' listens on a port below 1024'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: unprivileged-ports}
spec: {policyName: unprivileged-ports, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: volume-types}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
  validations:
    - expression: |-
        !has(variables.spec.volumes) || variables.spec.volumes.all(v,
          has(v.configMap) || has(v.secret) || has(v.emptyDir) || has(v.projected) ||
          has(v.downwardAPI) || has(v.persistentVolumeClaim))
      messageExpression: object.kind + '/' + object.metadata.name + ' has a forbidden type of volume'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: volume-types}
spec: {policyName: volume-types, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: bounded-empty-dirs}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
  validations:
    - expression: |-
        !has(variables.spec.volumes) || variables.spec.volumes.all(v,
          !has(v.emptyDir) || has(v.emptyDir.sizeLimit))
      messageExpression: object.kind + '/' + object.metadata.name + ' has an emptyDir with no size limit'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: bounded-empty-dirs}
spec: {policyName: bounded-empty-dirs, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-system-mounts}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          !has(c.volumeMounts) || c.volumeMounts.all(m,
            !m.mountPath.endsWith('.sock') &&
            !['/proc', '/sys', '/dev'].exists(path, m.mountPath.startsWith(path))))
      messageExpression: object.kind + '/' + object.metadata.name + ' mounts over a system path'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-system-mounts}
spec: {policyName: no-system-mounts, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: safe-sysctls}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
  validations:
    - expression: |-
        !(has(variables.spec.securityContext) && has(variables.spec.securityContext.sysctls)) ||
        variables.spec.securityContext.sysctls.all(s,
          s.name in ['kernel.shm_rmid_forced', 'net.ipv4.ip_local_port_range', 'net.ipv4.tcp_syncookies'])
      messageExpression: object.kind + '/' + object.metadata.name + ' sets an unsafe sysctl'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: safe-sysctls}
spec: {policyName: safe-sysctls, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: own-service-account}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
  validations:
    - expression: |-
        has(variables.spec.serviceAccountName) &&
        !(variables.spec.serviceAccountName in ['', 'default'])
      messageExpression: object.kind + '/' + object.metadata.name + ' must have its own service account'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: own-service-account}
spec: {policyName: own-service-account, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-automatic-token}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
  validations:
    - expression: |-
        has(variables.spec.automountServiceAccountToken) &&
        !variables.spec.automountServiceAccountToken
      messageExpression: object.kind + '/' + object.metadata.name + ' must not mount its token automatically'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-automatic-token}
spec: {policyName: no-automatic-token, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: trusted-registries}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          ['registry.example.com/', 'mirror.example.com/'].exists(prefix, c.image.startsWith(prefix)))
      messageExpression: object.kind + '/' + object.metadata.name + ' has an image from an untrusted registry'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: trusted-registries}
spec: {policyName: trusted-registries, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: versioned-images}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          c.image.matches(':v?[0-9]+([.][0-9]+)*$') || c.image.contains('@sha256:'))
      messageExpression: object.kind + '/' + object.metadata.name + ' has an image with no version or digest'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: versioned-images}
spec: {policyName: versioned-images, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: always-pull}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          c.image.contains('@sha256:') ||
          has(c.imagePullPolicy) && c.imagePullPolicy == 'Always')
      messageExpression: object.kind + '/' + object.metadata.name + ' must always pull images that have no digest'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: always-pull}
spec: {policyName: always-pull, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: resource-requests}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          has(c.resources) && has(c.resources.requests) &&
          ['cpu', 'memory'].all(name, name in c.resources.requests))
      messageExpression: object.kind + '/' + object.metadata.name + ' must request CPU and memory'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: resource-requests}
spec: {policyName: resource-requests, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: memory-limit}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          has(c.resources) && has(c.resources.limits) && 'memory' in c.resources.limits &&
          !quantity(c.resources.limits.memory).isGreaterThan(quantity('8Gi')))
      messageExpression: object.kind + '/' + object.metadata.name + ' must limit memory to at most 8Gi'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: memory-limit}
spec: {policyName: memory-limit, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: cpu-limit}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          has(c.resources) && has(c.resources.limits) && 'cpu' in c.resources.limits &&
          !quantity(c.resources.limits.cpu).isGreaterThan(quantity('4')))
      messageExpression: object.kind + '/' + object.metadata.name + ' must limit CPU to at most 4'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: cpu-limit}
spec: {policyName: cpu-limit, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: health-probes}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
  validations:
    - expression: |-
        variables.spec.containers.all(c, has(c.livenessProbe) && has(c.readinessProbe))
      messageExpression: object.kind + '/' + object.metadata.name + ' must have liveness and readiness probes'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: health-probes}
spec: {policyName: health-probes, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-literal-secrets}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          !has(c.env) || c.env.all(e,
            !has(e.value) ||
            !['password', 'secret', 'token', 'api_key'].exists(word, e.name.lowerAscii().contains(word))))
      messageExpression: object.kind + '/' + object.metadata.name + ' has a secret in its environment'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-literal-secrets}
spec: {policyName: no-literal-secrets, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-shell-commands}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
    - name: containers
      expression: |-
        variables.spec.containers +
        (has(variables.spec.initContainers) ? variables.spec.initContainers : []) +
        (has(variables.spec.ephemeralContainers) ? variables.spec.ephemeralContainers : [])
  validations:
    - expression: |-
        variables.containers.all(c,
          !has(c.command) ||
          !c.command.exists(word, word in ['sh', 'bash', '/bin/sh', '/bin/bash']))
      messageExpression: object.kind + '/' + object.metadata.name + ' runs a shell'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-shell-commands}
spec: {policyName: no-shell-commands, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: required-labels}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  validations:
    - expression: |-
        has(object.metadata.labels) &&
        ['app.kubernetes.io/name', 'app.kubernetes.io/version', 'team'].all(key,
          key in object.metadata.labels && object.metadata.labels[key] != '')
      messageExpression: object.kind + '/' + object.metadata.name + ' lacks a name, version or team label'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: required-labels}
spec: {policyName: required-labels, validationActions: [Deny]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: narrow-tolerations}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, replicasets, daemonsets, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    - name: spec
      expression: |-
        object.kind == 'Pod' ? object.spec
        : object.kind in ['Deployment', 'ReplicaSet', 'DaemonSet', 'StatefulSet', 'Job'] ? object.spec.template.spec
        : object.spec.jobTemplate.spec.template.spec
  validations:
    - expression: |-
        !has(variables.spec.tolerations) || variables.spec.tolerations.all(t,
          has(t.key) && !(t.key in ['', 'node-role.kubernetes.io/control-plane']))
      messageExpression: object.kind + '/' + object.metadata.name + ' tolerates all taints or those of the control plane'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: narrow-tolerations}
spec: {policyName: narrow-tolerations, validationActions: [Deny]}
