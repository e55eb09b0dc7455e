apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: pod-security-restricted
spec:
  policies: [../pod-security-restricted.yaml]
  cases:
    - name: a Pod with no securityContext is told what to add
      object: &plain
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec: {containers: [{name: web, image: "shop:1"}]}
      expect:
        allowed: false
        violations:
          - {policy: pod-security-restricted, validation: privilege-escalation, message: "^container web: "}
          - {policy: pod-security-restricted, validation: drop-capabilities, message: "^container web: "}
          - {policy: pod-security-restricted, validation: run-as-non-root, message: "^container web: "}
          - {policy: pod-security-restricted, validation: seccomp-required, message: "^container web: "}
    - name: with that it is admitted
      object:
        <<: *plain
        spec:
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: web
              image: shop:1
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      expect: {allowed: true, violations: []}
    - name: a Windows Pod needs no Linux settings
      object:
        <<: *plain
        spec:
          os: {name: windows}
          securityContext: {runAsNonRoot: true}
          containers: [{name: web, image: "shop:1"}]
      expect: {allowed: true, violations: []}
    - name: it includes Baseline
      object: .objects/unsafe-pod.yaml
      expect:
        allowed: false
        violations:
          - {policy: pod-security-restricted, validation: host-network}
          - {policy: pod-security-restricted, validation: host-pid}
          - {policy: pod-security-restricted, validation: host-ipc}
          - {policy: pod-security-restricted, validation: host-process}
          - {policy: pod-security-restricted, validation: privileged}
          - {policy: pod-security-restricted, validation: capabilities}
          - {policy: pod-security-restricted, validation: host-path}
          - {policy: pod-security-restricted, validation: host-ports}
          - {policy: pod-security-restricted, validation: host-probes}
          - {policy: pod-security-restricted, validation: app-armor}
          - {policy: pod-security-restricted, validation: se-linux}
          - {policy: pod-security-restricted, validation: proc-mount}
          - {policy: pod-security-restricted, validation: seccomp}
          - {policy: pod-security-restricted, validation: sysctls}
          - {policy: pod-security-restricted, validation: volume-types, message: "^volume share: "}
          - {policy: pod-security-restricted, validation: privilege-escalation, message: "^container setup, container web: "}
          - {policy: pod-security-restricted, validation: drop-capabilities}
          - {policy: pod-security-restricted, validation: run-as-non-root}
          - {policy: pod-security-restricted, validation: run-as-user, message: "^the Pod: "}
