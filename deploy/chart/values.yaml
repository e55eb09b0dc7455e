# False renders nothing. As a subchart, also give the dependency `condition: usher.enabled`.
enabled: true
# What the installation's objects are called. The default is the release's name.
nameOverride: ""
# For every object, the pods and the CustomResourceDefinitions included.
commonLabels: {}
commonAnnotations: {}

global:
  imageRegistry: "" # Comes before image.registry.
  imagePullSecrets: []
image:
  registry: "" # Takes the place of any registry in the repository.
  # `make image REPOSITORY=...` builds it, and pushes it where your cluster can pull it.
  repository: usher
  tag: "" # The default is the chart's appVersion.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Without autoscaling, the number of replicas; with it, the fewest.
replicas: 3
autoscaling:
  enabled: true
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
  minAvailable: # If given, it is used in place of maxUnavailable.
# No CPU limit: throttling would show as latency on every write.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}

# Evaluates policies in a second Deployment. The values above then size the gateways.
workers:
  enabled: false
  replicas: 3
  autoscaling:
    enabled: true
    maxReplicas: 10
    targetCPUUtilizationPercentage: 70
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
    minAvailable:
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

# The library's policies to install, each as Audit, Warn or Deny. See docs/library.md.
policies: {}
#   pod-security-baseline: Deny
#   allowed-registries:
#     action: Warn
#     variables: {registries: [ghcr.io/my-team]}

# Policy files in any format that Usher reads, by name: --set-file 'policyFiles.team\.yaml=team.yaml'.
policyFiles: {}
# Your own ConfigMaps of such files, in the release's namespace.
policyConfigMaps: []

# Gatekeeper's templates, constraints and mutators in the cluster. See docs/migrating.md.
gatekeeper:
  mode: "off" # shadow only audits them; enforce also writes their status and their definitions.
  failurePolicy: Ignore
  operations: [CREATE, UPDATE]
  # Where the Config is.
  namespace: gatekeeper-system
  # The other namespaces that may take the label admission.gatekeeper.sh/ignore.
  exemptNamespaces: []
  # Installs those of Gatekeeper's CustomResourceDefinitions that the cluster lacks.
  installDefinitions: false

# Kyverno's CEL policies in the cluster. See docs/migrating.md.
kyverno:
  mode: "off" # shadow only audits them; enforce also writes their status.
  # Kyverno's own, which its policies leave alone.
  namespace: kyverno
  # Where PolicyExceptions count, or "*". Whoever may create one there can lift any of these policies.
  exceptionNamespace: ""
  # What a namespaced policy may match and read, each as plural.group. Null keeps the default list.
  namespacedResources:
  # What no policy checks, each as a plural. Null keeps Kyverno's default filters.
  ignoredResources:
  # Secrets in this namespace, for image.GetMetadata.
  imagePullSecrets: []
  # Installs those definitions of the five kinds that the cluster lacks.
  installDefinitions: false

# Records an Event on a workload whose Pods are refused.
events:
  enabled: false

# Never evaluated, beside kube-system, kube-public, kube-node-lease and Usher's own namespace.
# A trailing * matches a prefix.
exemptNamespaces: []
webhookTimeout: 10s
shutdownDelaySeconds: 5
logFormat: json

# For control planes that cannot route to pods, such as EKS with an overlay network.
hostNetwork: false
ports:
  webhook: 10250 # GKE's firewall lets the control plane reach only this port and 443. Change it on EKS Fargate.
  hostWebhook: 10260 # Used with hostNetwork, where 10250 is the kubelet's.
  admin: 9090
  peer: 7443

tls:
  # A Secret with tls.crt, tls.key and ca.crt, such as cert-manager makes, for the name
  # <name>.<namespace>.svc. Without it Usher makes and renews its own certificates.
  secretName: ""
  # Require a client certificate from this CA, which a Secret or a ConfigMap holds.
  clientCA:
    secretName: ""
    configMapName: ""
    key: ca.crt

crds:
  install: true
rbac:
  # More that Usher may read, such as a policy's parameters. A ClusterRole of your own with the
  # label usher.dev/aggregate-to: <name> does the same.
  extraRules: []
  # Lets every namespace's admins write its NamespacedAdmissionExceptions.
  adminsWriteExceptions: false
  # For a policy's images.podPullSecrets. Usher can then read any Secret whose name it knows.
  podPullSecrets: false
serviceAccount:
  create: true
  name: "" # The default is the installation's name.
  labels: {}
  annotations: {} # A cloud identity, such as eks.amazonaws.com/role-arn.
service:
  labels: {}
  annotations: {}
flowSchema:
  enabled: true
networkPolicy:
  enabled: false
  # Who may connect, as NetworkPolicy peers. Empty means anyone.
  webhookFrom: []
  adminFrom: []
  # Where Usher may connect, beside its own pods, as NetworkPolicy rules. Empty means anywhere.
  # Allow the API server and DNS, and whatever your policies call.
  egress: []

# The first two need the Prometheus Operator. Give each the labels that its reader selects on.
monitoring:
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 15s
    scrapeTimeout: ""
  alerts:
    enabled: false
    labels: {}
    runbookBaseURL: "" # Put before docs/runbook.md in each alert's link.
  dashboard: # A ConfigMap, for Grafana's sidecar.
    enabled: false
    labels: {grafana_dashboard: "1"}

# An existing PriorityClass. Without it the chart makes one.
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# In place of the spread over nodes and zones. Without a labelSelector, each selects its own Deployment's pods.
topologySpreadConstraints: []
# Laid over settings that meet the restricted Pod Security profile.
podSecurityContext: {}
securityContext: {}
dnsPolicy: "" # The default is ClusterFirst, or ClusterFirstWithHostNet.
dnsConfig: {}
deploymentAnnotations: {}
podAnnotations: {}
podLabels: {}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# More objects to install, as maps or as text. Each is rendered as a template.
extraObjects: []
