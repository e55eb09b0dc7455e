apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: allowed-registries
spec:
  policies: [../allowed-registries.yaml]
  cases:
    - name: an image from the registry is admitted
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: web, image: "registry.example.com/shop/web:1"}
      expect: {allowed: true, violations: []}
    - name: names that only look like it are refused
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: a, image: "registry.example.com.example.org/web:1"}
            - {name: b, image: "nginx"}
            - {name: c, image: "example.org/registry.example.com/web:1"}
      expect:
        allowed: false
        violations:
          - {policy: allowed-registries, validation: allowed-registry, message: "^container a .*, container b runs nginx, container c .*: use an image from registry.example.com$"}
    - name: an update is judged by the images that it adds
      oldObject:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: old, image: "nginx"}
            - {name: web, image: "nginx"}
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: old, image: "nginx"}
            - {name: web, image: "registry.example.com/nginx:1"}
      expect: {allowed: true, violations: []}
