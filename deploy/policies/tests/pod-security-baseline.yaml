apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: pod-security-baseline
spec:
  policies: [../pod-security-baseline.yaml]
  cases:
    - name: a Pod with no securityContext is admitted
      object: &plain
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec: {containers: [{name: web, image: "shop:1"}]}
      expect: {allowed: true, violations: []}
    - name: each control names what breaks it
      object: .objects/unsafe-pod.yaml
      expect:
        allowed: false
        violations:
          - {policy: pod-security-baseline, validation: host-network}
          - {policy: pod-security-baseline, validation: host-pid}
          - {policy: pod-security-baseline, validation: host-ipc}
          - {policy: pod-security-baseline, validation: host-process, message: "^the Pod: "}
          - {policy: pod-security-baseline, validation: privileged, message: "^container web: "}
          - {policy: pod-security-baseline, validation: capabilities, message: "^container setup: "}
          - {policy: pod-security-baseline, validation: host-path, message: "^volume root: "}
          - {policy: pod-security-baseline, validation: host-ports, message: "^container web: "}
          - {policy: pod-security-baseline, validation: host-probes, message: "^container web: "}
          - {policy: pod-security-baseline, validation: app-armor, message: "^container setup: "}
          - {policy: pod-security-baseline, validation: se-linux, message: "^the Pod: "}
          - {policy: pod-security-baseline, validation: proc-mount, message: "^container web: "}
          - {policy: pod-security-baseline, validation: seccomp, message: "^the Pod: "}
          - {policy: pod-security-baseline, validation: sysctls, message: "^sysctl kernel.msgmax: "}
    - name: an update that runs nothing new is not looked at
      oldObject: .objects/unsafe-pod.yaml
      object: .objects/unsafe-pod.yaml
      expect: {matched: false}
    - name: kubectl debug cannot add a privileged container
      subResource: ephemeralcontainers
      oldObject: *plain
      object:
        <<: *plain
        spec:
          containers: [{name: web, image: "shop:1"}]
          ephemeralContainers: [{name: debug, image: "tools:1", securityContext: {privileged: true}}]
      expect:
        allowed: false
        violations:
          - {policy: pod-security-baseline, validation: privileged, message: "^container debug: "}
