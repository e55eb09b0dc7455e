"""The Gatekeeper library's Pod templates, in Usher and in OPA."""

import copy
import json
import re
from dataclasses import dataclass

from client import Json, encode
from h2load import compare
from processes import require
from report import Target, note, ratio, targets
from run import Run
from servers import Server, start_floor, start_opa, start_usher
from workload import SHARED, documents, read_yaml

LIBRARY = SHARED / "corpora" / "gatekeeper-library" / "library"
REVIEW = SHARED / "bench" / "review.json"

# As Gatekeeper's does, it gives each template the review and its parameters.
OPA_MAIN = """package system
main = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
  "uid": input.request.uid, "allowed": true, "warnings": sort(warnings)}}
"""
OPA_CONSTRAINT = """warnings[sprintf("[%v] %v", [{name}, found[_].msg])] {{
  given := {{"review": input.request, "parameters": {parameters}}}
  found := data.{package}.violation with input as given
}}
"""


@dataclass(frozen=True)
class Sample:
    """A template, and the first of its sample constraints that is for Pods."""

    template: Json
    constraint: Json

    @property
    def rego(self) -> Json:
        target = self.template["spec"]["targets"][0]
        sources = [c["source"] for c in target.get("code", []) if c["engine"] == "Rego"]
        source: Json = sources[0] if sources else target
        return source

    def without_cel(self) -> "Sample":
        template = copy.deepcopy(self.template)
        target = template["spec"]["targets"][0]
        target["code"] = [c for c in target.get("code", []) if c["engine"] == "Rego"]
        return Sample(template, self.constraint)


def samples() -> list[Sample]:
    found = []
    for folder in sorted(LIBRARY.glob("*/*")):
        files = [folder / "template.yaml", *sorted(folder.glob("*/*/constraint.yaml"))]
        template, *constraints = read_yaml(files)
        for constraint in constraints:
            spec = constraint.get("spec", {})
            kinds = spec.get("match", {}).get("kinds", [])
            if any("Pod" in entry["kinds"] for entry in kinds):
                # Each runs in every namespace, and only warns, so that all answers are alike.
                constraint["spec"] = spec | {
                    "match": {"kinds": kinds},
                    "enforcementAction": "warn",
                }
                constraint["metadata"] = {"name": folder.name}
                found.append(Sample(template, constraint))
                break
    return found


def objects_of(all_samples: list[Sample]) -> list[Json]:
    return [item for s in all_samples for item in (s.template, s.constraint)]


def opa_for(run: Run, all_samples: list[Sample]) -> Server:
    """Templates are compiled apart, so each gets packages of its own."""
    main, modules = OPA_MAIN, []
    for number, sample in enumerate(all_samples):
        package, libs = f"template{number}", f"libs{number}"
        own = re.sub(r"package \S+", f"package {package}", sample.rego["rego"], count=1)
        for text in [own, *sample.rego.get("libs", [])]:
            text = text.replace("package lib.", f"package {libs}.")
            modules.append(text.replace("data.lib.", f"data.{libs}."))
        main += OPA_CONSTRAINT.format(
            name=json.dumps(sample.constraint["metadata"]["name"]),
            parameters=json.dumps(sample.constraint["spec"].get("parameters", {})),
            package=package,
        )
    files = [
        run.box.write(f"module{number}.rego", text)
        for number, text in enumerate([main, *modules])
    ]
    return start_opa(run, files, "--v0-compatible")


def check_messages(
    run: Run, all_samples: list[Sample], opa: Server, body: bytes
) -> int:
    """The number of violations, on whose messages Usher and OPA must agree."""
    policies = run.box.write("rego.yaml", documents(objects_of(all_samples)))
    checked = run.box.output(
        str(run.usher), "check", "--output=json", f"--policies={policies}", str(REVIEW)
    )
    ours = {
        f"[{found['policy'].split('/')[1]}] {found['message']}"
        for found in json.loads(checked)["violations"]
    }
    theirs = set(opa.ask(body)["warnings"])
    require(bool(ours) and ours == theirs, f"the messages differ: {ours ^ theirs}")
    return len(ours)


def measure(run: Run) -> None:
    if not (LIBRARY.exists() and REVIEW.exists()):
        note("Left out: it needs the Gatekeeper library and the review in ../shared.")
        return
    body = encode(json.loads(REVIEW.read_text()))
    published = samples()
    in_rego = [sample.without_cel() for sample in published]
    opa = opa_for(run, in_rego)
    violations = check_messages(run, in_rego, opa, body)
    note(f"{len(published)} templates, which find {violations} violations in the Pod.")
    servers = [
        start_usher(run, objects_of(published), name="Usher, as published"),
        start_usher(run, objects_of(in_rego), name="Usher, all in Rego"),
        opa,
        start_floor(run),
    ]
    as_published, all_rego, of_opa, floor = compare(run, servers, body)
    targets(
        Target("CPU as published, times the floor's", ratio(as_published, floor), 9),
        Target("CPU in Rego, times the floor's", ratio(all_rego, floor), 9),
        Target("CPU in Rego, times OPA's", ratio(all_rego, of_opa), 0.1),
    )
