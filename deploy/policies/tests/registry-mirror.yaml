apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: registry-mirror
spec:
  policies: [../registry-mirror.yaml]
  cases:
    - name: only Docker Hub's images are rewritten
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: a, image: "nginx:1.29"}
            - {name: b, image: "docker.io/shop/web@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
            - {name: c, image: "example.org/web:1"}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            containers:
              - {name: a, image: "registry.example.com/docker.io/library/nginx:1.29"}
              - {name: b, image: "registry.example.com/docker.io/shop/web@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
              - {name: c, image: "example.org/web:1"}
    - name: an update does not restart the other containers
      oldObject:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: a, image: "nginx:1"}
            - {name: b, image: "redis:1"}
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: a, image: "nginx:1"}
            - {name: b, image: "redis:2"}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web}
          spec:
            containers:
              - {name: a, image: "nginx:1"}
              - {name: b, image: "registry.example.com/docker.io/library/redis:2"}
