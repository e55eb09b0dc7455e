"""A small validator and a small mutator for Pods, in each format that Usher reads.

A validator refuses a Pod whose label `violates` is its name, and a mutator adds a label
of its name. With a suffix to their names, the mutators add nothing new.
"""

from client import Json
from workload import pod_policy, rule

VALIDATORS = ["usher-check", "kubernetes-check", "gatekeeper-check", "kyverno-check"]
MUTATORS = ["usher-label", "kubernetes-label", "gatekeeper-label", "kyverno-label"]
CONSTRAINTS = "/apis/constraints.gatekeeper.sh/v1beta1/notviolating"

KUBERNETES = "admissionregistration.k8s.io/v1"
KYVERNO = "policies.kyverno.io/v1"
PODS = {"matchConstraints": {"resourceRules": [rule("", "pods")]}}
REGO = """package notviolating
revision := %d
violation[{"msg": "it violates"}] {
  input.review.object.metadata.labels.violates == input.parameters.name
}
"""


def resource(api_version: str, kind: str, name: str, spec: Json) -> Json:
    metadata = {"name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def checking(name: str) -> Json:
    expression = f"object.metadata.labels.?violates.orValue('') != '{name}'"
    return {"validations": [{"expression": expression}]}


def labelling(label: str) -> Json:
    patch = f"[JSONPatch{{op: 'add', path: '/metadata/labels/{label}', value: 'x'}}]"
    return {
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}]
    }


def template(revision: int) -> Json:
    schema = {"type": "object", "properties": {"name": {"type": "string"}}}
    crd = {"names": {"kind": "NotViolating"}, "validation": {"openAPIV3Schema": schema}}
    target = {"target": "admission.k8s.gatekeeper.sh", "rego": REGO % revision}
    spec = {"crd": {"spec": crd}, "targets": [target]}
    return resource(
        "templates.gatekeeper.sh/v1", "ConstraintTemplate", "notviolating", spec
    )


def in_files(suffix: str) -> list[Json]:
    """Kubernetes' own kinds, which Usher reads only from files."""
    check, label = f"kubernetes-check{suffix}", f"kubernetes-label{suffix}"
    binding = {"policyName": check, "validationActions": ["Deny"]}
    mutation = PODS | labelling("kubernetes-label") | {"reinvocationPolicy": "Never"}
    beta = f"{KUBERNETES}beta1"
    return [
        resource(
            KUBERNETES, "ValidatingAdmissionPolicy", check, PODS | checking(check)
        ),
        resource(KUBERNETES, "ValidatingAdmissionPolicyBinding", check, binding),
        resource(beta, "MutatingAdmissionPolicy", label, mutation),
        resource(beta, "MutatingAdmissionPolicyBinding", label, {"policyName": label}),
    ]


def in_cluster(suffix: str) -> list[Json]:
    """Usher's, Gatekeeper's and Kyverno's kinds. The constraint needs the template."""
    usher, gatekeeper, kyverno = (
        f"{tool}-check{suffix}" for tool in ("usher", "gatekeeper", "kyverno")
    )
    match = {"match": {"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]}}
    constraint = match | {"parameters": {"name": gatekeeper}}
    assignment = match | {
        "location": "metadata.labels.gatekeeper-label",
        "parameters": {"assign": {"value": "x"}},
    }
    validation = PODS | checking(kyverno) | {"validationActions": ["Deny"]}
    return [
        pod_policy(usher, **checking(usher)),
        pod_policy(f"usher-label{suffix}", **labelling("usher-label")),
        resource(
            "constraints.gatekeeper.sh/v1beta1", "NotViolating", gatekeeper, constraint
        ),
        resource(
            "mutations.gatekeeper.sh/v1",
            "AssignMetadata",
            f"gatekeeper-label{suffix}",
            assignment,
        ),
        resource(KYVERNO, "ValidatingPolicy", kyverno, validation),
        resource(
            KYVERNO,
            "MutatingPolicy",
            f"kyverno-label{suffix}",
            PODS | labelling("kyverno-label"),
        ),
    ]
