apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: deletion-protection
spec:
  policies: [../deletion-protection.yaml]
  cases:
    - name: a protected object cannot be deleted
      oldObject: &protected {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {usher.dev/protected: "true"}}}
      expect:
        allowed: false
        violations:
          - {policy: deletion-protection, validation: not-protected}
    - name: its label can be removed
      oldObject: *protected
      object: &plain {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
      expect: {matched: false}
    - name: and then it can
      oldObject: *plain
      expect: {matched: false}
