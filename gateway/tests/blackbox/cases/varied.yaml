# Manifests that a real API server accepts, and that it decodes or defaults in many different ways.
apiVersion: v1
kind: Pod
metadata: {name: zeros, labels: {}, annotations: {empty: null}, creationTimestamp: null, finalizers: []}
spec:
  hostNetwork: false
  hostUsers: false
  nodeName: ""
  imagePullSecrets: []
  nodeSelector: {}
  securityContext: {runAsUser: 0, runAsNonRoot: false, supplementalGroups: []}
  terminationGracePeriodSeconds: 0
  enableServiceLinks: false
  containers:
    - {name: a, image: shop, args: [], stdin: false, imagePullPolicy: "", env: [{name: A, value: ""}], command: [run, null]}
    - {name: b, image: "shop:latest", resources: null, securityContext: {privileged: false, capabilities: {}}}
    - {name: c, image: "localhost:5000/shop", misspelt: 1}
    - {name: d, image: "shop@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}
    - {name: e, image: "shop:latest@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"}
    - {name: f, image: "Not/Valid"}
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  generateName: a-name-that-is-so-long-that-it-has-to-be-cut-before-it-is-ended
  annotations: {container.apparmor.security.beta.kubernetes.io/a: localhost/own}
spec:
  serviceAccount: builder
  hostNetwork: true
  priorityClassName: system-node-critical
  tolerations: [{operator: Exists, effect: NoExecute}]
  schedulingGates: [{name: wait}]
  initContainers: [{name: first, image: "shop:1", resources: {limits: {cpu: 1, memory: 1024Mi}}}]
  containers:
    - name: a
      image: shop:1
      ports: [{containerPort: 80}, {containerPort: 53, protocol: UDP}]
      resources: {limits: {cpu: 0.5, memory: 1.5Gi, ephemeral-storage: 1e9}, requests: {cpu: 0.0001}}
      livenessProbe: {httpGet: {port: http}, timeoutSeconds: 0}
      readinessProbe: {grpc: {port: 9}, periodSeconds: 3}
      startupProbe: {tcpSocket: {port: 80}}
      lifecycle: {preStop: {httpGet: {port: 80}}, postStart: {sleep: {seconds: 0}}}
      env:
        - {name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: B, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
        - {name: C, valueFrom: {secretKeyRef: {name: s, key: k, optional: false}}}
      volumeMounts: [{name: bare, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: false}]
  volumes:
    - {name: bare}
    - {name: limited, emptyDir: {sizeLimit: 2048Ki}}
    - {name: host, hostPath: {path: /tmp}}
    - {name: secret, secret: {secretName: s}}
    - {name: map, configMap: {name: c, defaultMode: 0400}}
    - {name: down, downwardAPI: {items: [{path: p, fieldRef: {fieldPath: metadata.name}}]}}
    - {name: many, projected: {sources: [{serviceAccountToken: {path: t}}]}}
    - {name: claim, persistentVolumeClaim: {claimName: c, readOnly: false}}
    - {name: own, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1000M}}}}}}
    - {name: rbd, rbd: {monitors: [m], image: i}}
    - {name: iscsi, iscsi: {targetPortal: t, iqn: "iqn.2001-04.com.example:a", lun: 0}}
    - {name: azure, azureDisk: {diskName: d, diskURI: "https://example.com/d"}}
---
apiVersion: v1
kind: Pod
metadata: {name: guaranteed}
spec:
  automountServiceAccountToken: false
  containers: [{name: a, image: "shop:1", resources: {limits: {cpu: 1000m, memory: "128974848"}}}]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quantities}
spec:
  hard:
    {cpu: 1.5, memory: 0.5Gi, pods: 1000, services: "+3", secrets: 01, requests.cpu: 100u, limits.cpu: "1.250",
     requests.memory: 1e3, limits.memory: 12E2, requests.storage: 1536Mi, ephemeral-storage: 1024Ki, hugepages-2Mi: 0Gi,
     requests.ephemeral-storage: 0.1Ki, limits.ephemeral-storage: 1.1Gi, configmaps: null, hugepages-1Gi: " 8Gi ",
     requests.hugepages-2Mi: 5000000k, requests.hugepages-1Gi: 1e-3}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rolling}
spec:
  selector: {matchLabels: {a: b}}
  template:
    metadata: {labels: {a: b}, creationTimestamp: null}
    spec: {hostNetwork: true, serviceAccountName: own, containers: [{name: a, image: shop, ports: [{containerPort: 80}], resources: {limits: {cpu: 2}}}]}
status: {replicas: 3}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: recreated}
spec:
  {replicas: 0, paused: false, strategy: {type: Recreate}, selector: {matchLabels: {a: b}},
   template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: shop}]}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: surging}
spec:
  {strategy: {rollingUpdate: {maxUnavailable: 0}}, selector: {matchLabels: {a: b}},
   template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: shop}]}}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: set}
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: shop}]}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: claimed}
spec:
  selector: {matchLabels: {a: b}}
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: shop}]}}
  volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: typed}
spec:
  {updateStrategy: {type: RollingUpdate}, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, selector: {matchLabels: {a: b}},
   template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: shop}]}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: everywhere}
spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: shop}]}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: by-hand}
spec:
  {updateStrategy: {type: OnDelete}, selector: {matchLabels: {a: b}},
   template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: shop}]}}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: controller}
spec: {template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: shop}]}}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: template}
template: {spec: {containers: [{name: a, image: shop}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {generateName: plain-}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: shop}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: labelled}
spec:
  parallelism: 2
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  template: {metadata: {labels: {a: b}}, spec: {restartPolicy: Never, containers: [{name: a, image: shop}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: manual, labels: {c: d}}
spec:
  {manualSelector: true, selector: {matchLabels: {a: b}}, completions: 3, completionMode: Indexed, backoffLimitPerIndex: 0,
   template: {metadata: {labels: {a: b}}, spec: {restartPolicy: Never, containers: [{name: a, image: shop}]}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: shop}]}}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: inner}, spec: {selector: {a: b}, ports: [{port: 80}], sessionAffinityConfig: {}}}
---
{apiVersion: v1, kind: Service, metadata: {name: sticky}, spec: {sessionAffinity: ClientIP, externalIPs: [192.0.2.1], ports: [{port: 80, targetPort: http}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None, selector: {a: b}}}
---
{apiVersion: v1, kind: Service, metadata: {name: bare}, spec: {clusterIP: None}}
---
{apiVersion: v1, kind: Service, metadata: {name: on-nodes}, spec: {type: NodePort, ports: [{port: 80, targetPort: 0}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: balanced}, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: example.com}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: ends}, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: slice}, addressType: IPv4, ports: [{port: 80}], endpoints: [{addresses: [192.0.2.1]}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: folded}, data: {a: "YQ==", b: "Yg\n==", c: YR==}, stringData: {a: new, d: null}}
---
{apiVersion: v1, kind: Secret, metadata: {name: none}, stringData: {}, immutable: false}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: map}, data: {a: null}, binaryData: {}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: account}, automountServiceAccountToken: false, secrets: []}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, namespace: stray, labels: {kubernetes.io/metadata.name: other}}}
---
{apiVersion: v1, kind: Namespace, metadata: {generateName: shop-}}
---
{apiVersion: v1, kind: Node, metadata: {name: node}, status: {capacity: {cpu: 4}}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: range}, spec: {limits: [{type: Container, max: {cpu: 2}, min: {memory: 1Mi}}, {type: Pod, max: {cpu: 4}}]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: claim}
spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1024Mi}}, dataSource: {kind: PersistentVolumeClaim, name: other}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: volume}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: class}, provisioner: example.com/disk}
---
{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disk.example.com}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 0, globalDefault: false}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: boxed}, handler: box, overhead: {podFixed: {cpu: 0.25}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}, ingress: []}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: out}, spec: {egress: [{ports: [{port: 53}]}, {}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: way-in}
spec: {tls: [], rules: [{host: "", http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: s, port: {number: 80}}}}]}}]}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: class}, spec: {controller: example.com/c, parameters: {kind: K, name: p}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: budget}, spec: {maxUnavailable: 0, selector: {}}}
---
{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: one}, spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}}
---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: two}, spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: behaved}
spec:
  maxReplicas: 3
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}
  metrics: [{type: Pods, pods: {metric: {name: m}, target: {type: AverageValue, averageValue: 0.0005}}}]
  behavior: {scaleUp: {selectPolicy: Min}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: role}, rules: [{apiGroups: [""], resources: [pods], verbs: [get], resourceNames: []}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: none}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: binding}
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: User, name: ada}, {kind: Group, name: devs}, {kind: ServiceAccount, name: a}]
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: binding}, roleRef: {kind: ClusterRole, name: view}, subjects: []}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: lease}, spec: {renewTime: "2026-01-01T02:00:00.500000+02:00"}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: devices}
spec: {spec: {devices: {requests: [{name: one, exactly: {deviceClassName: gpu}}, {name: all, exactly: {deviceClassName: gpu, allocationMode: All}}]}}}
---
{apiVersion: example.com/v1, kind: Rack, metadata: {name: bare, labels: {}, unknown: 1}, status: {height: 1}}
---
apiVersion: example.com/v1
kind: Rack
metadata: {name: full, annotations: {a: null}}
spec:
  height: null
  note: null
  port: 80
  unknown: {a: b}
  extra: {kept: null, empty: {}, zero: 0}
  sizes: {a: null, b: 0}
  names: {a: null, b: ""}
  shelves: [{aisle: a}, {aisle: a, level: 1, owner: "", unknown: 1}]
  target: {apiVersion: v1, kind: ConfigMap, metadata: {name: made, labels: {}, unknown: 1}, data: {a: b}}
  template: {apiVersion: v1, kind: ConfigMap, data: {a: b}, unknown: 1}
