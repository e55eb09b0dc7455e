# Between them, these use the fields of every body that needs no handler.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata: {name: a-validations}
spec:
  matchConstraints:
    matchPolicy: Exact
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [pods], scope: Namespaced}
    excludeResourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], resourceNames: [spared]}
    namespaceSelector: {matchExpressions: [{key: skip, operator: DoesNotExist}]}
  matchResources: {objectSelector: {matchLabels: {app: web}}}
  matchConditions: [{name: not-root, expression: "request.userInfo.username != 'root'"}]
  validationActions: [Deny, Audit]
  failurePolicy: Fail
  timeout: 1500ms
  paramKind: {apiVersion: v1, kind: ConfigMap}
  paramRef: {namespace: usher, selector: {matchLabels: {role: limits}}, parameterNotFoundAction: Deny}
  variables: [{name: team, expression: "object.metadata.labels.?team.orValue('')"}]
  allowExistingViolations: true
  validations:
    - {expression: "variables.team != ''", message: no team, messageExpression: "'no team in ' + params.data.site", reason: Forbidden}
    - {expression: object.spec.missing == 1}
  auditAnnotations: [{key: site, valueExpression: string(params.data.site)}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: limits, namespace: usher, labels: {role: limits}}
data: {site: north}
---
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata: {name: b-mutations}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions: [{name: web, expression: "object.metadata.labels.app == 'web'"}]
  reinvocationPolicy: IfNeeded
  mutations:
    - {patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/hostname', value: 'web'}]"}}
    - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{subdomain: 'shop'}}"}}
---
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata: {name: c-fixed-pool}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [persistentvolumeclaims]}]
  matchResources: {namespaceSelector: {matchLabels: {tier: gold}}}
  capacity: {unit: byte, demand: quantity(object.spec.resources.requests.storage), limit: 1Ti}
---
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata: {name: d-node-pool}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}]
  failurePolicy: Ignore
  capacity:
    demand: "1"
    nodes: {selector: {matchLabels: {pool: batch}}, supply: quantity(node.status.capacity.cpu)}
    prechecks:
      - {resourceRules: [{apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [cronjobs]}], demand: "1"}
---
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata: {name: e-images}
spec:
  matchResources: {objectSelector: {matchLabels: {signed: "yes"}}}
  images:
    patterns: ["registry.example.com/**"]
    unmatched: Deny
    pinDigest: true
    trust:
      - cosign:
          key: |
            -----BEGIN PUBLIC KEY-----
            MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEQ8SRKw20H7M1NBTx57keEib9bjKk
            uaVQ2u+b3t2GQCVazp+g+GVxizXa/Zex+gWN7glL5o0v026agXQ9yNULQg==
            -----END PUBLIC KEY-----
    imagePullSecrets: [{name: login}]
    registries: [{host: registry.example.com, plainHTTP: true}]
    prefetch: {repositories: [registry.example.com/shop/checkout], interval: 10m}
---
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata: {name: f-remote}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments]}]
  maxConcurrency: 8
  remote:
    service: {namespace: billing, name: webhook, port: 8443, path: /mutate}
    caBundleRef: {kind: Secret, name: billing-ca, key: root.pem}
    phase: Mutate
    sideEffects: None
    hedgeAfter: 200ms
