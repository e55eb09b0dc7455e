apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: required-pdb
spec:
  policies: [../required-pdb.yaml]
  cluster:
    - &budget
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web, namespace: shop}
      spec: {selector: {matchLabels: {app: web}}}
    - {<<: *budget, metadata: {name: other, namespace: shop}, spec: {selector: {matchLabels: {app: other}}}}
    - {<<: *budget, metadata: {name: other, namespace: blog}, spec: {selector: {matchLabels: {app: web, tier: db}}}}
    - {<<: *budget, metadata: {name: nothing, namespace: blog}, spec: {minAvailable: 1}}
    - {<<: *budget, metadata: {name: all, namespace: wiki}, spec: {selector: {}}}
    - <<: *budget
      metadata: {name: terms, namespace: mail}
      spec:
        selector:
          matchExpressions:
            - {key: app, operator: In, values: [web, api]}
            - {key: app, operator: Exists}
            - {key: tier, operator: NotIn, values: [db]}
            - {key: canary, operator: DoesNotExist}
    - <<: *budget
      metadata: {name: terms, namespace: chat}
      spec: {selector: {matchExpressions: [{key: app, operator: NotIn, values: [web]}]}}
  cases:
    - name: one of the namespace's budgets selects its Pods
      object: &web
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, namespace: shop}
        spec: &spec
          replicas: 3
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec: {containers: [{name: main, image: "shop:1"}]}
      expect: {allowed: true}
    - name: no budget in its own namespace selects its Pods
      object: &unprotected {<<: *web, metadata: {name: web, namespace: blog}}
      expect: {violations: [{policy: required-pdb, message: no PodDisruptionBudget}]}
    - name: an empty selector selects every Pod
      object: {<<: *web, metadata: {name: web, namespace: wiki}}
      expect: {allowed: true}
    - name: a selector's expressions select its Pods
      object: {<<: *web, kind: StatefulSet, metadata: {name: web, namespace: mail}}
      expect: {allowed: true}
    - name: a selector's expression leaves its Pods out
      object: {<<: *web, metadata: {name: web, namespace: chat}}
      expect: {allowed: false}
    - name: one replica needs no budget
      object: &single {<<: *unprotected, spec: {<<: *spec, replicas: 1}}
      expect: {matched: false}
    - name: growing past one replica needs a budget
      oldObject: *single
      object: *unprotected
      expect: {allowed: false}
    - name: a workload that has none can still be updated
      oldObject: *unprotected
      object: {<<: *unprotected, spec: {<<: *spec, replicas: 2}}
      expect: {allowed: true}
