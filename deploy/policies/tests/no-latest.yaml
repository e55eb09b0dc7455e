apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: no-latest
spec:
  policies: [../no-latest.yaml]
  cases:
    - name: a version or a digest is admitted
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: a, image: "example.com:5000/web:1"}
            - {name: b, image: "web:latest@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
      expect: {allowed: true, violations: []}
    - name: latest is refused, written or not
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: a, image: "web:latest"}
            - {name: b, image: "example.com:5000/web"}
      expect:
        allowed: false
        violations:
          - {policy: no-latest, validation: pinned-tag, message: "^container a runs web:latest, container b runs "}
