apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: requests-and-limits
spec:
  policies: [../requests-and-limits.yaml]
  cases:
    - name: a limit stands in for its request
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: web, image: "shop:1", resources: {requests: {cpu: 100m}, limits: {memory: 64Mi}}}
      expect: {allowed: true, violations: []}
    - name: the Pod's own resources are enough
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          resources: {requests: {cpu: 100m}, limits: {memory: 64Mi}}
          containers:
            - {name: web, image: "shop:1"}
      expect: {allowed: true, violations: []}
    - name: each missing amount is named
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: web, image: "shop:1"}
      expect:
        allowed: false
        violations:
          - {policy: requests-and-limits, validation: cpu-request, message: "^container web: set resources.requests.cpu"}
          - {policy: requests-and-limits, validation: memory-request}
          - {policy: requests-and-limits, validation: memory-limit}
