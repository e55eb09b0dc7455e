# The policies of policies.yaml, as a webhook.
package system

subject := input.request.object

spec := subject.spec if subject.kind == "Pod"

spec := subject.spec.template.spec if subject.kind in {"Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "Job"}

spec := subject.spec.jobTemplate.spec.template.spec if subject.kind == "CronJob"

containers := array.concat(
	spec.containers,
	array.concat(object.get(spec, "initContainers", []), object.get(spec, "ephemeralContainers", [])),
)

limited(c, name, most) if units.parse(c.resources.limits[name]) <= units.parse(most)

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": object.union({"uid": input.request.uid}, verdict),
}

default verdict := {"allowed": true}

verdict := {"allowed": false, "status": {"code": 422, "message": concat("; ", messages)}} if {
	input.request.operation in {"CREATE", "UPDATE"}
	messages := [sprintf("%s: %s/%s %s", [policy, subject.kind, subject.metadata.name, text]) | some policy, text in deny]
	count(messages) > 0
}

deny["no-privileged"] := "has a privileged container" if {
	some c in containers
	c.securityContext.privileged
}

deny["no-escalation"] := "must set allowPrivilegeEscalation to false" if {
	some c in containers
	not c.securityContext.allowPrivilegeEscalation == false
}

deny["read-only-root"] := "must have read-only root filesystems" if {
	some c in containers
	not c.securityContext.readOnlyRootFilesystem
}

deny["run-as-non-root"] := "must set runAsNonRoot" if {
	some c in containers
	object.get(c, ["securityContext", "runAsNonRoot"], object.get(spec, ["securityContext", "runAsNonRoot"], false)) == false
}

deny["high-user-id"] := "must run as a user from 10000 up" if {
	some c in containers
	object.get(c, ["securityContext", "runAsUser"], object.get(spec, ["securityContext", "runAsUser"], 0)) < 10000
}

deny["high-group-id"] := "must run as a group from 10000 up" if {
	some c in containers
	object.get(c, ["securityContext", "runAsGroup"], object.get(spec, ["securityContext", "runAsGroup"], 0)) < 10000
}

deny["seccomp-profile"] := "must have a seccomp profile" if {
	some c in containers
	profile := object.get(c, ["securityContext", "seccompProfile"], object.get(spec, ["securityContext", "seccompProfile"], {"type": ""}))
	not profile.type in {"RuntimeDefault", "Localhost"}
}

deny["drop-capabilities"] := "must drop all capabilities" if {
	some c in containers
	not "ALL" in object.get(c, ["securityContext", "capabilities", "drop"], [])
}

deny["added-capabilities"] := "adds a forbidden capability" if {
	some c in containers
	some name in c.securityContext.capabilities.add
	not name in {"NET_BIND_SERVICE", "CHOWN"}
}

deny["default-proc-mount"] := "unmasks /proc" if {
	some c in containers
	c.securityContext.procMount != "Default"
}

deny["no-host-namespaces"] := "shares a namespace with its host" if {
	some field in ["hostNetwork", "hostPID", "hostIPC"]
	spec[field]
}

deny["no-host-ports"] := "uses a host port" if {
	some c in containers
	some p in c.ports
	p.hostPort != 0
}

deny["unprivileged-ports"] := "listens on a port below 1024" if {
	some c in containers
	some p in c.ports
	p.containerPort < 1024
}

deny["volume-types"] := "has a forbidden type of volume" if {
	some v in spec.volumes
	allowed := {"configMap", "secret", "emptyDir", "projected", "downwardAPI", "persistentVolumeClaim"}
	count(object.keys(v) & allowed) == 0
}

deny["bounded-empty-dirs"] := "has an emptyDir with no size limit" if {
	some v in spec.volumes
	v.emptyDir
	not v.emptyDir.sizeLimit
}

deny["no-system-mounts"] := "mounts over a system path" if {
	some c in containers
	some m in c.volumeMounts
	endswith(m.mountPath, ".sock")
}

deny["no-system-mounts"] := "mounts over a system path" if {
	some c in containers
	some m in c.volumeMounts
	strings.any_prefix_match(m.mountPath, ["/proc", "/sys", "/dev"])
}

deny["safe-sysctls"] := "sets an unsafe sysctl" if {
	some s in spec.securityContext.sysctls
	not s.name in {"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.tcp_syncookies"}
}

deny["own-service-account"] := "must have its own service account" if {
	object.get(spec, "serviceAccountName", "") in {"", "default"}
}

deny["no-automatic-token"] := "must not mount its token automatically" if {
	not spec.automountServiceAccountToken == false
}

deny["trusted-registries"] := "has an image from an untrusted registry" if {
	some c in containers
	not strings.any_prefix_match(c.image, ["registry.example.com/", "mirror.example.com/"])
}

deny["versioned-images"] := "has an image with no version or digest" if {
	some c in containers
	not regex.match(`:v?[0-9]+([.][0-9]+)*$`, c.image)
	not contains(c.image, "@sha256:")
}

deny["always-pull"] := "must always pull images that have no digest" if {
	some c in containers
	not contains(c.image, "@sha256:")
	not c.imagePullPolicy == "Always"
}

deny["resource-requests"] := "must request CPU and memory" if {
	some c in containers
	some name in ["cpu", "memory"]
	not c.resources.requests[name]
}

deny["memory-limit"] := "must limit memory to at most 8Gi" if {
	some c in containers
	not limited(c, "memory", "8Gi")
}

deny["cpu-limit"] := "must limit CPU to at most 4" if {
	some c in containers
	not limited(c, "cpu", "4")
}

deny["health-probes"] := "must have liveness and readiness probes" if {
	some c in spec.containers
	some probe in ["livenessProbe", "readinessProbe"]
	not c[probe]
}

deny["no-literal-secrets"] := "has a secret in its environment" if {
	some c in containers
	some e in c.env
	e.value
	some word in ["password", "secret", "token", "api_key"]
	contains(lower(e.name), word)
}

deny["no-shell-commands"] := "runs a shell" if {
	some c in containers
	some word in c.command
	word in {"sh", "bash", "/bin/sh", "/bin/bash"}
}

deny["required-labels"] := "lacks a name, version or team label" if {
	some key in ["app.kubernetes.io/name", "app.kubernetes.io/version", "team"]
	object.get(subject, ["metadata", "labels", key], "") == ""
}

deny["narrow-tolerations"] := "tolerates all taints or those of the control plane" if {
	some t in spec.tolerations
	object.get(t, "key", "") in {"", "node-role.kubernetes.io/control-plane"}
}
