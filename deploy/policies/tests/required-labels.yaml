apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: required-labels
spec:
  policies: [../required-labels.yaml]
  cases:
    - name: a Pod with the label is admitted
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, labels: {app.kubernetes.io/name: shop}}
        spec:
          containers:
            - {name: web, image: "shop:1"}
      expect: {allowed: true, violations: []}
    - name: an empty value does not count
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, labels: {app.kubernetes.io/name: ""}}
        spec:
          containers:
            - {name: web, image: "shop:1"}
      expect:
        allowed: false
        violations:
          - {policy: required-labels, validation: has-labels, message: "app.kubernetes.io/name$"}
