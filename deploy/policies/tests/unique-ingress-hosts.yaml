apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: unique-ingress-hosts
spec:
  policies: [../unique-ingress-hosts.yaml]
  cluster:
    - &shop
      apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {name: shop, namespace: shop}
      spec: {rules: [{host: shop.example.com}, {}]}
    - &duplicate {<<: *shop, metadata: {name: older, namespace: legacy}}
  cases:
    - name: a new host is free
      object: &blog {<<: *shop, metadata: {name: blog, namespace: shop}, spec: {rules: [{host: blog.example.com}]}}
      expect: {allowed: true}
    - name: rules without a host share nothing
      object: {<<: *blog, spec: {rules: [{}]}}
      expect: {allowed: true}
    - name: a holder in the same namespace is named
      object: {<<: *shop, metadata: {name: second, namespace: shop}}
      expect:
        violations: [{policy: unique-ingress-hosts, message: '^"shop.example.com" is already used by ingresses/shop$'}]
    - name: a holder in another namespace is not
      object: {<<: *shop, metadata: {name: shop, namespace: rival}}
      expect:
        violations: [{policy: unique-ingress-hosts, message: '^"shop.example.com" is already used in another namespace$'}]
    - name: an update cannot take a host
      oldObject: *blog
      object: {<<: *blog, spec: {rules: [{host: blog.example.com}, {host: shop.example.com}]}}
      expect: {allowed: false}
    - name: a duplicate that exists can be updated
      oldObject: *duplicate
      object: {<<: *duplicate, spec: {rules: [{host: shop.example.com}, {host: legacy.example.com}]}}
      expect: {allowed: true}
