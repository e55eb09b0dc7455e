apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: last-changed
spec:
  policies: [../last-changed.yaml]
  cases:
    - name: a write that leaves the spec alone keeps the old stamp
      user: {username: sync-tool}
      oldObject: &stamped
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: web
          annotations: {usher.dev/changed-by: ada, usher.dev/changed-at: "2026-01-01T00:00:00Z"}
        spec: {replicas: 2}
      object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}
      expect: {allowed: true, object: *stamped}
    - name: scaling is not stamped
      subResource: scale
      oldObject: *stamped
      object: {<<: *stamped, spec: {replicas: 3}}
      expect: {matched: false}
