# A workload of each kind. Its Pods have its name in the label `of`.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {of: web}}
  template:
    metadata: {labels: {of: web}, annotations: {a: b}}
    spec:
      containers: [{name: main, image: "shop:1", resources: {limits: {cpu: 0.5}}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: dbs
  ordinals: {start: 3}
  selector: {matchLabels: {of: db}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  template:
    metadata: {labels: {of: db}}
    spec:
      containers: [{name: main, image: db, volumeMounts: [{name: data, mountPath: /data}]}]
      volumes: [{name: scratch}, {name: data}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {of: agent}}
  template:
    metadata: {labels: {of: agent}}
    spec:
      hostNetwork: true
      tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]
      containers: [{name: main, image: "agent:1", ports: [{containerPort: 9100}]}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  template:
    metadata: {labels: {of: once}}
    spec: {restartPolicy: Never, containers: [{name: main, image: "task:1"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed}
spec:
  completionMode: Indexed
  completions: 1
  backoffLimitPerIndex: 1
  template:
    metadata: {labels: {of: indexed}}
    spec: {restartPolicy: Never, containers: [{name: main, image: "task:1"}]}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: old}
spec:
  template:
    metadata: {labels: {of: old}}
    spec: {automountServiceAccountToken: false, containers: [{name: main, image: "old:1"}]}
