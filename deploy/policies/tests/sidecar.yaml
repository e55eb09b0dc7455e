apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: sidecar
spec:
  policies: [../sidecar.yaml]
  cases:
    - name: the sidecar starts first
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, labels: {usher.dev/sidecar: "true"}}
        spec:
          initContainers: [{name: setup, image: "shop:1"}]
          containers:
            - {name: web, image: "shop:1"}
      expect:
        object: &injected
          apiVersion: v1
          kind: Pod
          metadata: {name: web, labels: {usher.dev/sidecar: "true"}}
          spec:
            initContainers:
              - name: sidecar
                image: registry.example.com/platform/sidecar:1.0
                restartPolicy: Always
                resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 64Mi}}
                securityContext:
                  runAsNonRoot: true
                  allowPrivilegeEscalation: false
                  capabilities: {drop: [ALL]}
                  seccompProfile: {type: RuntimeDefault}
              - {name: setup, image: "shop:1"}
            containers:
              - {name: web, image: "shop:1"}
    - name: it is not added twice
      object: *injected
      expect: {matched: false}
    - name: a Pod without init containers gets it too
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, labels: {usher.dev/sidecar: "true"}}
        spec:
          containers:
            - {name: web, image: "shop:1"}
      expect: {allowed: true, violations: []}
    - name: a Pod that does not ask gets none
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: web, image: "shop:1"}
      expect: {matched: false}
