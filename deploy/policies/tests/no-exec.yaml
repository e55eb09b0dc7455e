apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: no-exec
spec:
  policies: [../no-exec.yaml]
  cluster:
    - {apiVersion: v1, kind: Namespace, metadata: {name: default}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: production, labels: {usher.dev/no-exec: "true"}}}
  cases:
    - name: a shell is refused in a marked namespace
      subResource: exec
      options: {container: web, command: [sh]}
      object: &marked
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: production}
        spec:
          containers:
            - {name: web, image: "shop:1"}
      expect:
        allowed: false
        violations:
          - {policy: no-exec, validation: exec, message: "^container web: "}
    - name: so is kubectl debug
      subResource: ephemeralcontainers
      oldObject: *marked
      object: *marked
      expect:
        allowed: false
        violations:
          - {policy: no-exec, validation: debug}
    - name: other namespaces are left alone
      subResource: exec
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: web, image: "shop:1"}
      expect: {matched: false}
