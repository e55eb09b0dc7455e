apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: team-label
spec:
  policies: [../team-label.yaml]
  cluster:
    - {apiVersion: v1, kind: Namespace, metadata: {name: default}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: sandbox, labels: {webhook-skip: "true"}}}
  cases:
    - name: a Pod with the label is admitted
      object: {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {team: shop}}}
      expect: {allowed: true, violations: []}
    - name: a Pod without it is refused
      object: {apiVersion: v1, kind: Pod, metadata: {name: web}}
      expect:
        allowed: false
        violations: [{policy: team-label, message: not set}]
    - name: a Deployment's own label does not reach its Pods
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, labels: {team: shop}}
        spec: {template: {metadata: {labels: {app: web}}}}
      expect: {allowed: false}
    - name: a namespace can opt out
      object: {apiVersion: v1, kind: Pod, metadata: {name: web, namespace: sandbox}}
      expect: {matched: false}
