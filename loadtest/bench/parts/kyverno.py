"""Kyverno's Pod Security policies, as they are and as AdmissionPolicies."""

import json

from client import Json, encode
from h2load import compare
from processes import require
from report import Target, note, ratio, targets
from run import Run
from servers import start_floor, start_usher
from workload import SHARED, documents, read_yaml

LIBRARY = SHARED / "corpora" / "kyverno-policies" / "pod-security-vpol"
REVIEW = SHARED / "bench" / "review.json"

SHARED_FIELDS = ("matchConstraints", "matchConditions", "variables", "validations")


def as_admission_policy(policy: Json) -> Json:
    spec = {key: policy["spec"][key] for key in SHARED_FIELDS if key in policy["spec"]}
    return {
        "apiVersion": "usher.dev/v1",
        "kind": "AdmissionPolicy",
        "metadata": {"name": policy["metadata"]["name"]},
        "spec": spec | {"validationActions": policy["spec"]["validationActions"]},
    }


def violated(run: Run, policies: list[Json]) -> set[str]:
    """The names of the policies that the review violates."""
    path = run.box.write("checked.yaml", documents(policies))
    checked = run.box.output(
        str(run.usher), "check", "--output=json", f"--policies={path}", str(REVIEW)
    )
    return {found["policy"] for found in json.loads(checked)["violations"]}


def measure(run: Run) -> None:
    if not (LIBRARY.exists() and REVIEW.exists()):
        note("Left out: it needs Kyverno's policies and the review in ../shared.")
        return
    body = encode(json.loads(REVIEW.read_text()))
    kyvernos = read_yaml(sorted(LIBRARY.glob("*/*/*.yaml")))
    for policy in kyvernos:
        # Each only warns, so that both servers admit the Pod.
        policy["spec"]["validationActions"] = ["Warn"]
    own = [as_admission_policy(policy) for policy in kyvernos]
    names = violated(run, kyvernos)
    require(names == violated(run, own), "the two forms find other violations")
    note(f"{len(kyvernos)} policies, of which the Pod violates {len(names)}.")
    servers = [
        start_usher(run, kyvernos, name="Usher, in Kyverno's form"),
        start_usher(run, own, name="Usher, as AdmissionPolicies"),
        start_floor(run),
    ]
    of_kyvernos, of_own, _ = compare(run, servers, body)
    targets(
        Target("CPU, times the AdmissionPolicies'", ratio(of_kyvernos, of_own), 1.3)
    )
