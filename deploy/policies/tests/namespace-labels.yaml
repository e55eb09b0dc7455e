apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: namespace-labels
spec:
  policies: [../namespace-labels.yaml]
  cluster:
    - {apiVersion: v1, kind: Namespace, metadata: {name: default}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: sales, tier: gold}}}
  cases:
    - name: the Namespace's team replaces the Pod's
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: shop, labels: {app: web, team: other}}
        spec:
          containers:
            - {name: web, image: "shop:1"}
      expect:
        object:
          apiVersion: v1
          kind: Pod
          metadata: {name: web, labels: {app: web, team: sales}}
          spec:
            containers:
              - {name: web, image: "shop:1"}
    - name: a Namespace without the label changes nothing
      object: &plain
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          containers:
            - {name: web, image: "shop:1"}
      expect: {object: *plain}
