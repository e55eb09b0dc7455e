"""Reads a workload: policies, a Pod, its review, and perhaps Rego and violations."""

import copy
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from client import Json, encode
from processes import Sandbox, require

POLICY = "ValidatingAdmissionPolicy"
SHARED = Path(__file__).resolve().parents[2].parent / "shared"


@dataclass(frozen=True)
class Workload:
    objects: list[Json]
    pod: Json
    review: Json
    rego: list[Path]
    violations: list[Json]

    @staticmethod
    def read(folder: Path) -> "Workload":
        folder = folder.resolve()
        files = sorted(folder.glob("policies*.yaml"))
        if (listing := folder / "policies.txt").exists():
            corpus = folder.parent / "corpora" / "vap-verdicts" / "policies"
            files = [corpus / f"{name}.yaml" for name in listing.read_text().split()]
        require(bool(files), f"{folder} has no policies.yaml or policies.txt")
        violations = folder / "violations.json"
        return Workload(
            objects=read_yaml(files),
            pod=read_yaml([folder / "pod.yaml"])[0],
            review=json.loads((folder / "review.json").read_text()),
            rego=sorted(folder.glob("*.rego")),
            violations=json.loads(violations.read_text())
            if violations.exists()
            else [],
        )

    @property
    def names(self) -> list[str]:
        return [o["metadata"]["name"] for o in self.objects if o["kind"] == POLICY]

    @property
    def body(self) -> bytes:
        return encode(self.review)

    def reviewed_pod(self) -> Json:
        pod: Json = copy.deepcopy(self.review["request"]["object"])
        return pod

    def review_of(self, pod: Json, **fields: object) -> bytes:
        request = self.review["request"] | {"object": pod} | fields
        return encode(self.review | {"request": request})

    def review_in(self, namespace: str, **fields: object) -> bytes:
        pod = placed(self.reviewed_pod(), namespace, "pod")
        return self.review_of(pod, namespace=namespace, name="pod", **fields)

    def violating(self, violation: Json) -> bytes:
        pod = self.reviewed_pod()
        *parents, last = violation["path"]
        parent: Any = pod
        for key in parents:
            parent = parent[key]
        if violation["value"] is None:
            del parent[last]
        else:
            parent[last] = violation["value"]
        return self.review_of(pod)


def unsafe(pod: Json) -> Json:
    """A valid Pod that any Pod security workload should refuse."""
    pod = copy.deepcopy(pod)
    pod["spec"] |= {"hostPID": True, "hostIPC": True}
    pod["spec"]["containers"][0]["securityContext"] = {"privileged": True}
    return pod


def placed(pod: Json, namespace: str, name: str) -> Json:
    return pod | {"metadata": pod["metadata"] | {"namespace": namespace, "name": name}}


def pod_policy(name: str, **spec: object) -> Json:
    """One of Usher's own policies, for new Pods."""
    return {
        "apiVersion": "usher.dev/v1",
        "kind": "AdmissionPolicy",
        "metadata": {"name": name},
        "spec": {"matchConstraints": {"resourceRules": [rule("", "pods")]}} | spec,
    }


def rule(group: str, resource: str) -> Json:
    return {
        "apiGroups": [group],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": [resource],
    }


def documents(objects: list[Json]) -> str:
    # The leading marker keeps kubectl from taking the file for a JSON stream.
    return "".join(f"---\n{json.dumps(item)}\n" for item in objects)


def read_yaml(files: list[Path]) -> list[Json]:
    # Python has no YAML parser; an empty local patch makes kubectl one.
    with Sandbox() as box:
        text = box.output(
            "kubectl",
            *("patch", "--local", "--type=merge", "--patch={}", "--output=json"),
            *(f"--filename={file}" for file in files),
        )
    objects = []
    while text := text.lstrip():
        value, end = json.JSONDecoder().raw_decode(text)
        objects.append(value)
        text = text[end:]
    return objects
