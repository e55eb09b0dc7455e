# No two Ingresses name the same host, even if they are written at the same moment.
# See docs/unique.md.
apiVersion: usher.dev/v1
kind: AdmissionPolicy
metadata:
  name: unique-ingress-hosts
spec:
  validationActions: [Deny]
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [ingresses]}
  unique:
    # A rule without a host takes none. A wildcard is compared as it is written.
    keys: object.spec.?rules.orValue([]).filter(r, r.?host.orValue('') != '').map(r, r.host)
    # Namespace lets the Ingresses of one namespace share a host, as canaries and cert-manager's
    # HTTP-01 challenges do.
    sharedWithin: Object
