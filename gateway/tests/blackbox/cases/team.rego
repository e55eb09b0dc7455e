package system

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": object.union({"uid": input.request.uid}, verdict),
}

verdict := {"allowed": true} if input.request.object.metadata.labels.team

else := {"allowed": false, "status": {"code": 422, "message": "OPA wants a team"}}
