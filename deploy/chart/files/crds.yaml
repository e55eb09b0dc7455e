---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: admissionpolicies.usher.dev
spec:
  group: usher.dev
  names:
    categories:
    - usher
    kind: AdmissionPolicy
    plural: admissionpolicies
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.action
      name: Action
      type: string
    - jsonPath: .spec.severity
      name: Severity
      type: string
    - jsonPath: .status.failurePolicy
      name: On failure
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.scan.violations
      name: Violations
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.description
      name: Description
      priority: 1
      type: string
    - jsonPath: .spec.helpURL
      name: Help
      priority: 1
      type: string
    - jsonPath: .spec.namespacedExceptions.maxDuration
      name: Namespaced exceptions
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A rule that Usher applies to writes.
        properties:
          spec:
            description: What the policy matches, and exactly one body that says what it does.
            properties:
              allowExistingViolations:
                description: Admits an update that adds no new violation.
                type: boolean
              auditAnnotations:
                description: Values to record in the request's audit event.
                items:
                  properties:
                    key:
                      type: string
                    valueExpression:
                      description: CEL that gives a string, or null for no annotation.
                      type: string
                  required:
                  - key
                  - valueExpression
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              capacity:
                description: "A body: a limit on what all the matching objects hold together."
                properties:
                  demand:
                    description: "CEL on `object` that gives how much it holds: an int or a quantity."
                    type: string
                  groupBy:
                    description: >-
                      CEL on `object` and `namespaceObject` that names the object's group. Each group
                      has a capacity of its own.
                    type: string
                  limit:
                    description: "A fixed capacity, or that of each group: a number or a quantity. Give either this or nodes."
                    x-kubernetes-int-or-string: true
                  limits:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: The capacity of each group that does not have limit, by the group's name.
                    type: object
                  nodes:
                    description: A capacity that is summed from Nodes.
                    properties:
                      selector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      supply:
                        description: CEL on `node` that gives how much it adds.
                        type: string
                    required:
                    - supply
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  prechecks:
                    description: Parents, whose growth is tested against the free room and never counted.
                    items:
                      properties:
                        demand:
                          type: string
                        resourceRules:
                          items:
                            properties:
                              apiGroups:
                                description: API groups; "" is the core group and * is all.
                                items:
                                  type: string
                                type: array
                              apiVersions:
                                description: API versions; * is all.
                                items:
                                  type: string
                                type: array
                              operations:
                                items:
                                  enum:
                                  - CREATE
                                  - UPDATE
                                  - DELETE
                                  - CONNECT
                                  - "*"
                                  type: string
                                type: array
                              resourceNames:
                                description: Only objects with these names. Empty means any.
                                items:
                                  type: string
                                type: array
                              resources:
                                description: Plural names, such as pods or pods/exec. * is every resource but no subresource.
                                items:
                                  type: string
                                type: array
                              scope:
                                enum:
                                - Cluster
                                - Namespaced
                                - "*"
                                type: string
                            required:
                            - apiGroups
                            - apiVersions
                            - operations
                            - resources
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      required:
                      - resourceRules
                      - demand
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  unit:
                    description: "What is counted, for messages: vCPU, say."
                    type: string
                required:
                - demand
                type: object
                x-kubernetes-preserve-unknown-fields: true
              description:
                description: What the policy asks for, in a sentence. Denials and reports show it.
                type: string
              failurePolicy:
                description: "What happens when the policy cannot be evaluated: Fail (the default) or Ignore."
                enum:
                - Fail
                - Ignore
                type: string
              handler:
                description: "A body: a Rust function compiled into the gateway."
                properties:
                  name:
                    description: The name that the function was registered under.
                    type: string
                required:
                - name
                type: object
                x-kubernetes-preserve-unknown-fields: true
              helpURL:
                description: A page that says how to comply. Denials and reports link to it.
                type: string
              images:
                description: "A body: images must be signed."
                properties:
                  imagePullSecrets:
                    description: Secrets in Usher's namespace, with the registries' credentials.
                    items:
                      properties:
                        name:
                          type: string
                      required:
                      - name
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  patterns:
                    description: >-
                      The repositories to verify, by their full names. * matches within a segment, **
                      across.
                    items:
                      type: string
                    type: array
                  pinDigest:
                    description: Whether Pods are rewritten to the digest that was verified. The default is true.
                    type: boolean
                  podPullSecrets:
                    description: >-
                      Whether the pull Secrets of the Pod and of its ServiceAccount are used too. The
                      default is false.
                    type: boolean
                  prefetch:
                    description: Repositories whose tags are verified ahead of time.
                    properties:
                      interval:
                        description: The default is 10m.
                        type: string
                      repositories:
                        items:
                          type: string
                        type: array
                    required:
                    - repositories
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  registries:
                    description: Registries that have a private CA, no TLS, or a cloud's login.
                    items:
                      properties:
                        caBundle:
                          description: The CAs to trust, as base64 of PEM.
                          type: string
                        cloud:
                          description: "Logs in with the pod's identity in this cloud: AWS, GCP or Azure."
                          enum:
                          - AWS
                          - GCP
                          - Azure
                          type: string
                        host:
                          description: With its port, if it has one.
                          type: string
                        plainHTTP:
                          type: boolean
                      required:
                      - host
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  rules:
                    description: In place of patterns and trust. The first that matches an image decides.
                    items:
                      properties:
                        attestations:
                          description: Each must exist, be signed by trust, and pass.
                          items:
                            properties:
                              predicateType:
                                description: A URI, such as https://slsa.dev/provenance/v1.
                                type: string
                              validations:
                                description: One attestation of that type must pass them all.
                                items:
                                  properties:
                                    expression:
                                      description: CEL on predicate, which is true when that is acceptable.
                                      type: string
                                    message:
                                      description: What the user is told otherwise.
                                      type: string
                                    messageExpression:
                                      description: CEL that builds the message. If it fails, message is used.
                                      type: string
                                    name:
                                      description: What denials call it.
                                      type: string
                                  required:
                                  - expression
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                            required:
                            - predicateType
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        patterns:
                          description: The repositories, by their full names. * matches within a segment, ** across.
                          items:
                            type: string
                          type: array
                        signature:
                          description: Required (the default) or NotRequired.
                          enum:
                          - Required
                          - NotRequired
                          type: string
                        signatureRepository:
                          description: "Where the signatures and attestations are, if not beside the image: cosign's COSIGN_REPOSITORY."
                          type: string
                        trust:
                          description: Whose signatures and attestations count. Any one suffices.
                          items:
                            description: Exactly one of cosign and notation.
                            properties:
                              cosign:
                                description: Exactly one of key, keyRef and keyless.
                                properties:
                                  key:
                                    description: A public key, as PEM.
                                    type: string
                                  keyRef:
                                    description: The same, from an object in Usher's namespace.
                                    properties:
                                      key:
                                        description: The default is cosign.pub.
                                        type: string
                                      kind:
                                        enum:
                                        - ConfigMap
                                        - Secret
                                        type: string
                                      name:
                                        type: string
                                    required:
                                    - kind
                                    - name
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  keyless:
                                    properties:
                                      issuer:
                                        type: string
                                      subject:
                                        description: Give either this or subjectRegex.
                                        type: string
                                      subjectRegex:
                                        description: It must match the whole subject.
                                        type: string
                                      trustedRoot:
                                        description: >-
                                          The text of a trusted_root.json. The default is Sigstore's public one, which is
                                          built in.
                                        type: string
                                      tuf:
                                        description: Keeps the trusted root up to date.
                                        properties:
                                          caBundle:
                                            description: The mirror's CAs, as base64 of PEM. The default is the system's.
                                            type: string
                                          interval:
                                            description: The default is 6h.
                                            type: string
                                          mirror:
                                            description: The repository's URL. The default is Sigstore's public one.
                                            type: string
                                          root:
                                            description: The text of the repository's root.json, in any of its versions.
                                            type: string
                                        required:
                                        - root
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                    required:
                                    - issuer
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              notation:
                                description: At least one of certificates and signingAuthorities.
                                properties:
                                  certificates:
                                    description: "The root certificates, as PEM: a trust store of type ca."
                                    type: string
                                  identities:
                                    description: "The signers, as \"x509.subject: C=..., ST=..., O=...\", or \"*\" for any."
                                    items:
                                      type: string
                                    type: array
                                  signingAuthorities:
                                    description: Likewise, one of type signingAuthority.
                                    type: string
                                  timestampAuthorities:
                                    description: Likewise, one of type tsa.
                                    type: string
                                  verifyTimestamp:
                                    description: "When a timestamp is needed: AfterCertExpiry (the default) or Always."
                                    enum:
                                    - Always
                                    - AfterCertExpiry
                                    type: string
                                required:
                                - identities
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      required:
                      - patterns
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  trust:
                    description: Whose signatures count. Any one suffices.
                    items:
                      description: Exactly one of cosign and notation.
                      properties:
                        cosign:
                          description: Exactly one of key, keyRef and keyless.
                          properties:
                            key:
                              description: A public key, as PEM.
                              type: string
                            keyRef:
                              description: The same, from an object in Usher's namespace.
                              properties:
                                key:
                                  description: The default is cosign.pub.
                                  type: string
                                kind:
                                  enum:
                                  - ConfigMap
                                  - Secret
                                  type: string
                                name:
                                  type: string
                              required:
                              - kind
                              - name
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            keyless:
                              properties:
                                issuer:
                                  type: string
                                subject:
                                  description: Give either this or subjectRegex.
                                  type: string
                                subjectRegex:
                                  description: It must match the whole subject.
                                  type: string
                                trustedRoot:
                                  description: >-
                                    The text of a trusted_root.json. The default is Sigstore's public one, which is
                                    built in.
                                  type: string
                                tuf:
                                  description: Keeps the trusted root up to date.
                                  properties:
                                    caBundle:
                                      description: The mirror's CAs, as base64 of PEM. The default is the system's.
                                      type: string
                                    interval:
                                      description: The default is 6h.
                                      type: string
                                    mirror:
                                      description: The repository's URL. The default is Sigstore's public one.
                                      type: string
                                    root:
                                      description: The text of the repository's root.json, in any of its versions.
                                      type: string
                                  required:
                                  - root
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - issuer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        notation:
                          description: At least one of certificates and signingAuthorities.
                          properties:
                            certificates:
                              description: "The root certificates, as PEM: a trust store of type ca."
                              type: string
                            identities:
                              description: "The signers, as \"x509.subject: C=..., ST=..., O=...\", or \"*\" for any."
                              items:
                                type: string
                              type: array
                            signingAuthorities:
                              description: Likewise, one of type signingAuthority.
                              type: string
                            timestampAuthorities:
                              description: Likewise, one of type tsa.
                              type: string
                            verifyTimestamp:
                              description: "When a timestamp is needed: AfterCertExpiry (the default) or Always."
                              enum:
                              - Always
                              - AfterCertExpiry
                              type: string
                          required:
                          - identities
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  unmatched:
                    description: "What becomes of other images, which are never fetched: Allow or Deny."
                    enum:
                    - Allow
                    - Deny
                    type: string
                required:
                - unmatched
                type: object
                x-kubernetes-preserve-unknown-fields: true
              lookups:
                description: Sets of the cluster's objects, which expressions read as `lookups.<name>`.
                items:
                  properties:
                    apiVersion:
                      type: string
                    fields:
                      description: >-
                        The paths to keep, such as spec.selector, beside the name, namespace, uid and
                        labels. The default is the whole object, but for a Secret's data.
                      items:
                        type: string
                      type: array
                    keys:
                      description: CEL on `object` that gives the keys under which byKey finds it.
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    selector:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  - apiVersion
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              matchConditions:
                description: CEL expressions that must all be true for the policy to apply.
                items:
                  description: "A CEL expression with a name: a match condition or a variable."
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  required:
                  - name
                  - expression
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              matchConstraints:
                description: The requests that the policy is for.
                properties:
                  excludeResourceRules:
                    description: Requests that match one of these rules are passed over.
                    items:
                      properties:
                        apiGroups:
                          description: API groups; "" is the core group and * is all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: API versions; * is all.
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - "*"
                            type: string
                          type: array
                        resourceNames:
                          description: Only objects with these names. Empty means any.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names, such as pods or pods/exec. * is every resource but no subresource.
                          items:
                            type: string
                          type: array
                        scope:
                          enum:
                          - Cluster
                          - Namespaced
                          - "*"
                          type: string
                      required:
                      - apiGroups
                      - apiVersions
                      - operations
                      - resources
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchPolicy:
                    description: >-
                      Equivalent (the default) also matches other API versions of a resource; Exact
                      does not.
                    enum:
                    - Exact
                    - Equivalent
                    type: string
                  namespaceSelector:
                    description: >-
                      Selects by the labels of the object's namespace. Never excludes a
                      cluster-scoped object other than a Namespace.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  objectSelector:
                    description: Selects by the labels of the new or the old object.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  resourceRules:
                    description: Requests must match one of these rules.
                    items:
                      properties:
                        apiGroups:
                          description: API groups; "" is the core group and * is all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: API versions; * is all.
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - "*"
                            type: string
                          type: array
                        resourceNames:
                          description: Only objects with these names. Empty means any.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names, such as pods or pods/exec. * is every resource but no subresource.
                          items:
                            type: string
                          type: array
                        scope:
                          enum:
                          - Cluster
                          - Namespaced
                          - "*"
                          type: string
                      required:
                      - apiGroups
                      - apiVersions
                      - operations
                      - resources
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              matchResources:
                description: Narrows matchConstraints, as a binding does.
                properties:
                  excludeResourceRules:
                    description: Requests that match one of these rules are passed over.
                    items:
                      properties:
                        apiGroups:
                          description: API groups; "" is the core group and * is all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: API versions; * is all.
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - "*"
                            type: string
                          type: array
                        resourceNames:
                          description: Only objects with these names. Empty means any.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names, such as pods or pods/exec. * is every resource but no subresource.
                          items:
                            type: string
                          type: array
                        scope:
                          enum:
                          - Cluster
                          - Namespaced
                          - "*"
                          type: string
                      required:
                      - apiGroups
                      - apiVersions
                      - operations
                      - resources
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchPolicy:
                    description: >-
                      Equivalent (the default) also matches other API versions of a resource; Exact
                      does not.
                    enum:
                    - Exact
                    - Equivalent
                    type: string
                  namespaceSelector:
                    description: >-
                      Selects by the labels of the object's namespace. Never excludes a
                      cluster-scoped object other than a Namespace.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  objectSelector:
                    description: Selects by the labels of the new or the old object.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  resourceRules:
                    description: Requests must match one of these rules.
                    items:
                      properties:
                        apiGroups:
                          description: API groups; "" is the core group and * is all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: API versions; * is all.
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - "*"
                            type: string
                          type: array
                        resourceNames:
                          description: Only objects with these names. Empty means any.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names, such as pods or pods/exec. * is every resource but no subresource.
                          items:
                            type: string
                          type: array
                        scope:
                          enum:
                          - Cluster
                          - Namespaced
                          - "*"
                          type: string
                      required:
                      - apiGroups
                      - apiVersions
                      - operations
                      - resources
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              maxConcurrency:
                description: >-
                  How many reviews a remote or a handler is given at once, by each worker. The
                  default is 64.
                minimum: 0
                type: integer
              mutations:
                description: "A body: changes to the object, made in order."
                items:
                  properties:
                    applyConfiguration:
                      description: CEL that gives an Object{...} to merge into the object.
                      properties:
                        expression:
                          type: string
                      required:
                      - expression
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    jsonPatch:
                      description: CEL that gives a list of JSONPatch{...} operations.
                      properties:
                        expression:
                          type: string
                      required:
                      - expression
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    patchType:
                      description: Says which of the other two fields is given.
                      enum:
                      - ApplyConfiguration
                      - JSONPatch
                      type: string
                  required:
                  - patchType
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              namespacedExceptions:
                description: Lets a NamespacedAdmissionException lift the policy in its own namespace.
                properties:
                  maxDuration:
                    description: How long such an exception may last, from its creation, such as 720h.
                    type: string
                required:
                - maxDuration
                type: object
                x-kubernetes-preserve-unknown-fields: true
              paramKind:
                description: The kind of the objects that expressions see as `params`.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                required:
                - apiVersion
                - kind
                type: object
                x-kubernetes-preserve-unknown-fields: true
              paramRef:
                description: Which objects of paramKind. The policy runs once for each.
                properties:
                  name:
                    description: The object's name. Give either this or selector.
                    type: string
                  namespace:
                    description: For a namespaced kind, where to look. The default is the request's namespace.
                    type: string
                  parameterNotFoundAction:
                    description: "When no object is found: Deny (the default) follows failurePolicy, Allow skips the policy."
                    enum:
                    - Allow
                    - Deny
                    type: string
                  selector:
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              reinvocationPolicy:
                description: "Whether mutations run again after a later mutator changed the object: Never (the default) or IfNeeded."
                enum:
                - Never
                - IfNeeded
                type: string
              remote:
                description: "A body: an existing admission webhook, which is sent the review."
                properties:
                  caBundle:
                    description: The CAs to trust, as base64 of PEM. The default is the system's.
                    type: string
                  caBundleRef:
                    description: The same, from an object in Usher's namespace.
                    properties:
                      key:
                        description: The default is ca.crt.
                        type: string
                      kind:
                        enum:
                        - ConfigMap
                        - Secret
                        type: string
                      name:
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  hedgeAfter:
                    description: >-
                      After this long without an answer another endpoint is asked too. The default is
                      a third of the time that is left.
                    type: string
                  phase:
                    description: Validate (the default) or Mutate.
                    enum:
                    - Validate
                    - Mutate
                    type: string
                  service:
                    description: A Service, over whose ready endpoints the requests are spread.
                    properties:
                      name:
                        type: string
                      namespace:
                        type: string
                      path:
                        type: string
                      port:
                        description: The default is 443.
                        maximum: 65535
                        minimum: 0
                        type: integer
                    required:
                    - namespace
                    - name
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  sideEffects:
                    description: None or NoneOnDryRun. Only with None is a review ever sent twice.
                    enum:
                    - None
                    - NoneOnDryRun
                    type: string
                  urls:
                    description: The webhook's endpoints. Give either these or service.
                    items:
                      type: string
                    type: array
                required:
                - sideEffects
                type: object
                x-kubernetes-preserve-unknown-fields: true
              severity:
                description: >-
                  How serious a violation is. Denials and reports show it, and it changes no
                  verdict.
                enum:
                - info
                - low
                - medium
                - high
                - critical
                type: string
              timeout:
                description: How long the policy may take, such as 2s. The caller's deadline always caps it.
                type: string
              unique:
                description: "A body: no two of the matching objects hold the same key."
                properties:
                  keys:
                    description: "CEL on `object` that gives the keys that it holds: a list of strings or of ints."
                    type: string
                  sharedWithin:
                    description: "Who may hold a key together: one Object (the default), or the objects of one Namespace."
                    enum:
                    - Object
                    - Namespace
                    type: string
                required:
                - keys
                type: object
                x-kubernetes-preserve-unknown-fields: true
              validationActions:
                description: "What a violation leads to: Deny (the default), Warn or Audit. A policy without Deny never refuses or changes anything."
                items:
                  description: Ordered by severity, the strongest first.
                  enum:
                  - Deny
                  - Warn
                  - Audit
                  type: string
                type: array
              validations:
                description: "A body: CEL expressions that must be true."
                items:
                  properties:
                    expression:
                      description: CEL that is true when the request is acceptable.
                      type: string
                    message:
                      description: What the user is told otherwise.
                      type: string
                    messageExpression:
                      description: CEL that builds the message. If it fails, message is used.
                      type: string
                    name:
                      description: What an exception's validationNames call it. Denials and reports show it.
                      type: string
                    reason:
                      description: Sets the status code of a denial. The default is Invalid, 422.
                      enum:
                      - Invalid
                      - Forbidden
                      - RequestEntityTooLarge
                      - Unauthorized
                      type: string
                  required:
                  - expression
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              variables:
                description: Named expressions, evaluated when first used as `variables.<name>`.
                items:
                  description: "A CEL expression with a name: a match condition or a variable."
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  required:
                  - name
                  - expression
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              workloads:
                description: "For a policy on Pods, what happens to a workload whose template would make a Pod that violates it: Warn (the default) never refuses the workload, Enforce applies validationActions, and Ignore does not look."
                enum:
                - Warn
                - Enforce
                - Ignore
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              acceptedSpec:
                description: >-
                  The last spec that compiled. Every replica enforces it while the spec itself
                  does not compile.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              action:
                description: The strongest action in force.
                enum:
                - Deny
                - Warn
                - Audit
                type: string
              conditions:
                description: >-
                  Ready is true once this generation is enforced by every replica and by the API
                  server.
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              failurePolicy:
                description: The failure policy in force.
                enum:
                - Fail
                - Ignore
                type: string
              observedGeneration:
                description: The generation that this status describes.
                type: integer
              scan:
                description: What the last scan found among the stored objects.
                properties:
                  errors:
                    minimum: 0
                    type: integer
                  excepted:
                    minimum: 0
                    type: integer
                  message:
                    description: What could not be listed.
                    type: string
                  objects:
                    description: The objects that the policy matched. The other counts are of these.
                    minimum: 0
                    type: integer
                  time:
                    type: string
                  violations:
                    minimum: 0
                    type: integer
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: admissionexceptions.usher.dev
spec:
  group: usher.dev
  names:
    categories:
    - usher
    kind: AdmissionException
    plural: admissionexceptions
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policyNames
      name: Policies
      type: string
    - jsonPath: .spec.expiresAt
      name: Expires
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.validationNames
      name: Validations
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Lifts policies for a time, for some requests or for all.
        properties:
          spec:
            description: >-
              With neither matchResources nor matchConditions, it covers every request that
              it can.
            properties:
              expiresAt:
                description: When it stops applying, such as 2027-03-31T00:00:00Z.
                type: string
              includePods:
                description: >-
                  Also covers the Pods that Kubernetes' controllers create for the workloads that
                  it matches.
                type: boolean
              matchConditions:
                description: CEL expressions that must all be true. If one fails, the policies do apply.
                items:
                  description: "A CEL expression with a name: a match condition or a variable."
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  required:
                  - name
                  - expression
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              matchResources:
                description: The requests that they do not apply to.
                properties:
                  excludeResourceRules:
                    description: Requests that match one of these rules are passed over.
                    items:
                      properties:
                        apiGroups:
                          description: API groups; "" is the core group and * is all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: API versions; * is all.
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - "*"
                            type: string
                          type: array
                        resourceNames:
                          description: Only objects with these names. Empty means any.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names, such as pods or pods/exec. * is every resource but no subresource.
                          items:
                            type: string
                          type: array
                        scope:
                          enum:
                          - Cluster
                          - Namespaced
                          - "*"
                          type: string
                      required:
                      - apiGroups
                      - apiVersions
                      - operations
                      - resources
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchPolicy:
                    description: >-
                      Equivalent (the default) also matches other API versions of a resource; Exact
                      does not.
                    enum:
                    - Exact
                    - Equivalent
                    type: string
                  namespaceSelector:
                    description: >-
                      Selects by the labels of the object's namespace. Never excludes a
                      cluster-scoped object other than a Namespace.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  objectSelector:
                    description: Selects by the labels of the new or the old object.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  resourceRules:
                    description: Requests must match one of these rules.
                    items:
                      properties:
                        apiGroups:
                          description: API groups; "" is the core group and * is all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: API versions; * is all.
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - "*"
                            type: string
                          type: array
                        resourceNames:
                          description: Only objects with these names. Empty means any.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names, such as pods or pods/exec. * is every resource but no subresource.
                          items:
                            type: string
                          type: array
                        scope:
                          enum:
                          - Cluster
                          - Namespaced
                          - "*"
                          type: string
                      required:
                      - apiGroups
                      - apiVersions
                      - operations
                      - resources
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              policyNames:
                description: The policies that do not apply.
                items:
                  type: string
                type: array
              reason:
                description: Why, for whoever finds it later.
                type: string
              validationNames:
                description: >-
                  Only the validations with these names do not apply. The default is the whole
                  policy.
                items:
                  type: string
                type: array
            required:
            - policyNames
            - reason
            - expiresAt
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              endsAt:
                description: >-
                  When it stops lifting a policy. A policy's maxDuration can make that sooner
                  than expiresAt.
                type: string
              message:
                description: What it does not lift, and why.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                type: integer
              state:
                description: InForce, EndingSoon, Expired, or NotInForce.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: namespacedadmissionexceptions.usher.dev
spec:
  group: usher.dev
  names:
    categories:
    - usher
    kind: NamespacedAdmissionException
    plural: namespacedadmissionexceptions
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policyNames
      name: Policies
      type: string
    - jsonPath: .spec.expiresAt
      name: Expires
      type: string
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.validationNames
      name: Validations
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: Lifts policies for a time, in its own namespace, if they allow that.
        properties:
          spec:
            description: >-
              With neither matchResources nor matchConditions, it covers every request that
              it can.
            properties:
              expiresAt:
                description: When it stops applying, such as 2027-03-31T00:00:00Z.
                type: string
              includePods:
                description: >-
                  Also covers the Pods that Kubernetes' controllers create for the workloads that
                  it matches.
                type: boolean
              matchConditions:
                description: CEL expressions that must all be true. If one fails, the policies do apply.
                items:
                  description: "A CEL expression with a name: a match condition or a variable."
                  properties:
                    expression:
                      type: string
                    name:
                      type: string
                  required:
                  - name
                  - expression
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              matchResources:
                description: The requests that they do not apply to.
                properties:
                  excludeResourceRules:
                    description: Requests that match one of these rules are passed over.
                    items:
                      properties:
                        apiGroups:
                          description: API groups; "" is the core group and * is all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: API versions; * is all.
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - "*"
                            type: string
                          type: array
                        resourceNames:
                          description: Only objects with these names. Empty means any.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names, such as pods or pods/exec. * is every resource but no subresource.
                          items:
                            type: string
                          type: array
                        scope:
                          enum:
                          - Cluster
                          - Namespaced
                          - "*"
                          type: string
                      required:
                      - apiGroups
                      - apiVersions
                      - operations
                      - resources
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  matchPolicy:
                    description: >-
                      Equivalent (the default) also matches other API versions of a resource; Exact
                      does not.
                    enum:
                    - Exact
                    - Equivalent
                    type: string
                  namespaceSelector:
                    description: >-
                      Selects by the labels of the object's namespace. Never excludes a
                      cluster-scoped object other than a Namespace.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  objectSelector:
                    description: Selects by the labels of the new or the old object.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  resourceRules:
                    description: Requests must match one of these rules.
                    items:
                      properties:
                        apiGroups:
                          description: API groups; "" is the core group and * is all.
                          items:
                            type: string
                          type: array
                        apiVersions:
                          description: API versions; * is all.
                          items:
                            type: string
                          type: array
                        operations:
                          items:
                            enum:
                            - CREATE
                            - UPDATE
                            - DELETE
                            - CONNECT
                            - "*"
                            type: string
                          type: array
                        resourceNames:
                          description: Only objects with these names. Empty means any.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Plural names, such as pods or pods/exec. * is every resource but no subresource.
                          items:
                            type: string
                          type: array
                        scope:
                          enum:
                          - Cluster
                          - Namespaced
                          - "*"
                          type: string
                      required:
                      - apiGroups
                      - apiVersions
                      - operations
                      - resources
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              policyNames:
                description: The policies that do not apply.
                items:
                  type: string
                type: array
              reason:
                description: Why, for whoever finds it later.
                type: string
              validationNames:
                description: >-
                  Only the validations with these names do not apply. The default is the whole
                  policy.
                items:
                  type: string
                type: array
            required:
            - policyNames
            - reason
            - expiresAt
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              endsAt:
                description: >-
                  When it stops lifting a policy. A policy's maxDuration can make that sooner
                  than expiresAt.
                type: string
              message:
                description: What it does not lift, and why.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                type: integer
              state:
                description: InForce, EndingSoon, Expired, or NotInForce.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: capacityledgers.usher.dev
spec:
  group: usher.dev
  names:
    categories:
    - usher
    kind: CapacityLedger
    plural: capacityledgers
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policyName
      name: Policy
      type: string
    - jsonPath: .status.capacity
      name: Capacity
      type: string
    - jsonPath: .status.used
      name: Used
      type: string
    - jsonPath: .status.reserved
      name: Reserved
      type: string
    - jsonPath: .status.unit
      name: Unit
      type: string
    - jsonPath: .status.type
      name: Type
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: What is in use and reserved under a capacity or unique policy. Usher writes it.
        properties:
          spec:
            properties:
              policyName:
                description: "The AdmissionPolicy that this ledger is for. For one of its groups: policy/group."
                type: string
            required:
            - policyName
            type: object
          status:
            description: "A stored format, written by replicas of two releases during an upgrade: fields may be added."
            properties:
              capacity:
                x-kubernetes-int-or-string: true
              nodes:
                description: The number of Nodes that the capacity was summed from.
                minimum: 0
                type: integer
              observedNamespaceVersion:
                description: >-
                  The version that the Namespaces were at least at when objects were sorted into
                  groups.
                type: string
              observedResourceVersion:
                description: The newest of observedResourceVersions.
                type: string
              observedResourceVersions:
                additionalProperties:
                  type: string
                description: >-
                  For each counted resource, the version that used is current at. None ever
                  decreases.
                type: object
              policyHash:
                description: Changes when the policy counts differently. Empty until the ledger is built.
                type: string
              recovering:
                description: >-
                  It has forgotten writes in flight, and admits no growth until they have all
                  ended.
                type: boolean
              reservations:
                description: Growth that has been admitted, and that used does not include yet.
                items:
                  properties:
                    growth:
                      x-kubernetes-int-or-string: true
                    id:
                      description: The admission that made it.
                      type: string
                    keys:
                      description: Hashes of the unique keys that the object takes.
                      items:
                        type: string
                      type: array
                    keysHash:
                      description: Changes when the policy derives keys differently.
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    namespaceVersion:
                      description: The version of the Namespace that gave the object its group.
                      type: string
                    resource:
                      description: As plural.group.
                      type: string
                    resourceVersion:
                      description: The version that the object grows from. Empty for a new object.
                      type: string
                    uid:
                      type: string
                  type: object
                type: array
              reserved:
                description: What the reservations come to.
                x-kubernetes-int-or-string: true
              type:
                description: >-
                  Groups for the ledger that opens and closes those of a policy's groups, and
                  Keys for that of a unique policy. Neither has amounts.
                enum:
                - Groups
                - Keys
                type: string
              unit:
                type: string
              used:
                description: What the stored objects hold.
                x-kubernetes-int-or-string: true
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
