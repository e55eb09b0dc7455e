# Breaks every control of the Pod Security Standards that can be broken together.
apiVersion: v1
kind: Pod
metadata:
  name: unsafe
spec:
  hostNetwork: true
  hostPID: true
  hostIPC: true
  securityContext:
    runAsUser: 0
    windowsOptions: {hostProcess: true}
    seLinuxOptions: {type: spc_t}
    seccompProfile: {type: Unconfined}
    sysctls: [{name: kernel.msgmax, value: "65536"}, {name: net.ipv4.tcp_syncookies, value: "1"}]
  volumes:
    - {name: root, hostPath: {path: /}}
    - {name: share, nfs: {server: files, path: /}}
  initContainers:
    - name: setup
      image: shop:1
      securityContext:
        capabilities: {add: [SYS_ADMIN]}
        appArmorProfile: {type: Unconfined}
  containers:
    - name: web
      image: shop:1
      ports: [{containerPort: 80, hostPort: 80}]
      livenessProbe: {httpGet: {host: 10.0.0.1, port: 80}}
      securityContext: {privileged: true, procMount: Unmasked}
