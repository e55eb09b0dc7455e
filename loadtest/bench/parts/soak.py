"""Half an hour of writes through an API server, while the policies change.

It needs a program with the handlers of `gateway/examples/widgets.rs`.
"""

import copy
import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from statistics import median

import every_format
from client import Json, encode
from cluster import Cluster, pods
from processes import Failure, require
from report import Target, note, table, targets
from run import Run
from servers import Usher
from workload import documents, placed, pod_policy, read_yaml

from parts import images

ROOT = Path(__file__).parents[3]
SHIPPED = ["gpu-budgets", "unique-ingress-hosts", "required-pdb"]
INGRESSES = "/apis/networking.k8s.io/v1/namespaces/soak/ingresses"
DEPLOYMENTS = "/apis/apps/v1/namespaces/soak/deployments"
WIDGETS = "/apis/example.com/v1/namespaces/soak/widgets"
SECONDS, PERIODS, ROUND_SECONDS, CHANGE_SECONDS = 1800, 6, 0.5, 5


class Remote(BaseHTTPRequestHandler):
    """A webhook that refuses a Pod with the label `violates: remote`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        allowed = request["object"]["metadata"]["labels"].get("violates") != "remote"
        body = encode(
            review | {"response": {"uid": request["uid"], "allowed": allowed}}
        )
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def remote_policy() -> Iterator[Json]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Remote) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        try:
            yield pod_policy("remote", remote={"urls": [url], "sideEffects": "None"})
        finally:
            server.shutdown()


class Writer:
    """Makes writes that each policy must admit, change or refuse."""

    def __init__(self, cluster: Cluster, signed: str, unsigned: str) -> None:
        self.client, self.template = cluster.client(), cluster.run.workload.pod
        self.signed, self.unsigned = signed, unsigned
        self.serials, self.writes = count(), 0

    def pod(self, name: str, violates: str = "", gpus: int = 1) -> Json:
        pod = placed(copy.deepcopy(self.template), "soak", name)
        pod["metadata"]["labels"]["violates"] = violates
        spec = pod["spec"]
        for container in spec["containers"] + spec.get("initContainers", []):
            container["image"] = self.unsigned if violates == "signed" else self.signed
        spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = gpus
        return pod

    def store(self, path: str, item: Json) -> Json:
        self.writes += 1
        reply = self.client.post(path, encode(item))
        require(reply.status == 201, f"a good write to {path} got {reply}")
        return reply.json()

    def is_refused(self, policy: str, path: str, item: Json) -> None:
        self.writes += 1
        # With a new name, since one that is admitted before its policy is ready stays.
        metadata = item["metadata"] | {"name": f"bad-{self.writes}"}
        reply = self.client.post(path, encode(item | {"metadata": metadata}))
        is_right = reply.status in (400, 403, 422) and policy.encode() in reply.body
        require(is_right, f"a write that {policy} should refuse got {reply}")

    def round(self) -> None:
        name = f"soak-{next(self.serials)}"
        pod = self.store(pods("soak"), self.pod(name))
        self.client.send("DELETE", f"{pods('soak')}/{name}")
        labels = pod["metadata"]["labels"].keys()
        require(
            labels >= set(every_format.MUTATORS), f"a mutator has not run: {labels}"
        )
        for policy in [*every_format.VALIDATORS, "remote", "signed"]:
            self.is_refused(policy, pods("soak"), self.pod("bad", violates=policy))
        self.is_refused("gpu-budgets", pods("soak"), self.pod("big", gpus=5000))

        rules = [{"host": f"{name}.example.com"}]
        ingress = {"metadata": {"name": name}, "spec": {"rules": rules}}
        self.store(INGRESSES, ingress)
        self.is_refused("unique-ingress-hosts", INGRESSES, ingress)
        self.client.send("DELETE", f"{INGRESSES}/{name}")

        template = {key: self.pod(name)[key] for key in ("metadata", "spec")}
        selector = {"matchLabels": template["metadata"]["labels"]}
        spec = {"replicas": 2, "selector": selector, "template": template}
        deployment = {"metadata": template["metadata"], "spec": spec}
        self.is_refused("required-pdb", DEPLOYMENTS, deployment)
        widget = {
            "apiVersion": "example.com/v1",
            "kind": "Widget",
            "spec": {"items": []},
        }
        self.is_refused("check-items", WIDGETS, widget | {"metadata": {"name": name}})

    def until_all_is_enforced(self, usher: Usher) -> None:
        deadline = time.monotonic() + 90
        while True:
            try:
                return self.round()
            except Failure as failure:
                if time.monotonic() > deadline:
                    raise usher.process.failure(str(failure)) from failure
                time.sleep(0.2)


class Editor:
    """Replaces a policy of each format with one of a new name."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.changes = cluster, 0
        self.file = cluster.run.box.write("files.yaml", self.files())

    def files(self) -> str:
        audited = copy.deepcopy(self.cluster.run.workload.objects)
        for item in audited:
            if "validationActions" in item["spec"]:
                item["spec"]["validationActions"] = ["Audit"]
        suffixes = ["", f"-{self.changes}"]
        return documents(
            audited + [o for s in suffixes for o in every_format.in_files(s)]
        )

    def change(self) -> None:
        box, old = self.cluster.run.box, every_format.in_cluster(f"-{self.changes}")
        self.changes += 1
        box.write("next.yaml", self.files()).replace(self.file)
        new = every_format.in_cluster(f"-{self.changes}")
        self.cluster.kubectl([every_format.template(self.changes), *new], "apply")
        self.cluster.kubectl(old, "delete", "--ignore-not-found", "--wait=false")


@dataclass(frozen=True)
class Reading:
    anonymous_mib: float
    descriptors: int


def prepare(cluster: Cluster) -> None:
    box, usher = cluster.run.box, str(cluster.run.usher)
    cluster.prepare_for_usher()
    for tool in ("gatekeeper", "kyverno"):
        cluster.apply(box.output(usher, "crds", f"--of-{tool}"))
    cluster.apply((ROOT / "gateway/tests/blackbox/cases/widgets.yaml").read_text())
    cluster.until_served(WIDGETS)
    namespace = {"metadata": {"name": "soak", "labels": {"team": "soak"}}}
    cluster.create("/api/v1/namespaces", namespace)
    shipped = read_yaml([ROOT / f"deploy/policies/{name}.yaml" for name in SHIPPED])
    # Room for the Pods that are deleted before the leader has counted them.
    shipped[0]["spec"]["capacity"]["limit"] = 1000
    cluster.apply([*shipped, every_format.template(0)])


def soak(run: Run, usher: Usher, writer: Writer, editor: Editor) -> list[Reading]:
    readings: list[Reading] = []
    start = time.monotonic()
    rounds_per_change = run.size(round(CHANGE_SECONDS / ROUND_SECONDS), PERIODS)
    while len(readings) < PERIODS or time.monotonic() - start < run.size(SECONDS, 0):
        if len(readings) % rounds_per_change == 0:
            editor.change()
        writer.round()
        process = usher.process
        readings.append(Reading(process.anonymous_mib(), process.descriptors()))
        due = start + len(readings) * run.size(ROUND_SECONDS, 0)
        time.sleep(max(0, due - time.monotonic()))
    return readings


def report(readings: list[Reading]) -> None:
    length = len(readings) // PERIODS
    periods = [readings[n * length : (n + 1) * length] for n in range(PERIODS)]
    memory = [median(it.anonymous_mib for it in period) for period in periods]
    descriptors = [median(it.descriptors for it in period) for period in periods]
    table(
        ["Sixth of the run", "Median anonymous MiB", "Median descriptors"],
        zip(range(1, PERIODS + 1), memory, descriptors, strict=True),
    )
    # The first period is the warm-up.
    targets(
        Target("Memory, last to second", memory[-1] / memory[1], 1.05),
        Target("Descriptors, last less second", descriptors[-1] - descriptors[1], 2),
    )


def measure(run: Run) -> None:
    box, cluster = run.box, Cluster(run)
    prepare(cluster)
    _, host = images.start_registry(box)
    box.output("cosign", "generate-key-pair", COSIGN_PASSWORD="")
    signed = images.push_attested(box, f"{host}/signed")
    writer = Writer(cluster, signed, unsigned=images.push(box, f"{host}/unsigned"))
    editor = Editor(cluster)
    flags = [f"--policies={editor.file}", "--gatekeeper=enforce", "--kyverno=enforce"]
    flags.append(f"--scan-interval={run.size(60, 3600)}s")
    with remote_policy() as remote, cluster.leader([], *flags) as usher:
        cluster.until_served(every_format.CONSTRAINTS)
        verifier = images.attestation_policy(box, host)
        cluster.apply([remote, verifier, *every_format.in_cluster("")])
        writer.until_all_is_enforced(usher)
        readings = soak(run, usher, writer, editor)
    note(f"{writer.writes:,} writes, and {editor.changes} changes of the policies.")
    report(readings)
