"""Dry-run Pod creates through a real API server, with a namespace per contender."""

import copy
import random
import time
from statistics import median

from client import Json, encode
from cluster import Cluster, pods, webhook_url
from processes import require
from report import Target, note, percentile, table, targets
from run import Run
from servers import Server, start_floor, start_usher
from workload import POLICY, placed, rule, unsafe

CONTENDERS = {
    "none": "No admission",
    "floor": "Floor (nginx) as a webhook",
    "usher": "Usher as a webhook",
    "built-in": "Built-in policies",
}


def only(namespace: str) -> Json:
    return {"matchLabels": {"kubernetes.io/metadata.name": namespace}}


def webhook(cluster: Cluster, namespace: str, server: Server, version: str) -> Json:
    entry = {
        "name": f"{namespace}.bench.usher.dev",
        "clientConfig": {
            "url": webhook_url(server.port) + server.path,
            "caBundle": cluster.ca_bundle,
        },
        "rules": [rule("", "pods")],
        "namespaceSelector": only(namespace),
        "sideEffects": "None",
        "admissionReviewVersions": [version],
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": namespace},
        "webhooks": [entry],
    }


def built_in(objects: list[Json]) -> list[Json]:
    objects = copy.deepcopy(objects)
    for item in objects:
        if item["kind"] == POLICY:
            item["spec"]["matchConstraints"]["namespaceSelector"] = only("built-in")
    return objects


def measure(run: Run) -> None:
    workload, cluster = run.workload, Cluster(run)
    for namespace in CONTENDERS:
        cluster.create_namespace(namespace)
    cluster.apply(
        [
            webhook(cluster, "floor", start_floor(run), "v1beta1"),
            webhook(cluster, "usher", start_usher(run, workload.objects), "v1"),
            *built_in(workload.objects),
        ]
    )
    for namespace in ("usher", "built-in"):
        cluster.until_pod_gets(422, placed(unsafe(workload.pod), namespace, "unsafe"))
    # That proves one policy. The API server compiles the rest on a one-second tick.
    time.sleep(run.size(3, 0))

    client, order = cluster.client(), list(CONTENDERS)
    bodies = {name: encode(placed(workload.pod, name, "good")) for name in order}
    took: dict[str, list[float]] = {name: [] for name in order}
    warm_up, rounds, shuffler = run.size(50, 1), run.size(1000, 5), random.Random(0)
    for _ in range(warm_up + rounds):
        # Shuffled, so that nobody always inherits the built-in policies' garbage.
        shuffler.shuffle(order)
        for name in order:
            reply = client.post(pods(name, dry_run=True), bodies[name])
            require(reply.status == 201, f"{CONTENDERS[name]}: a good Pod got {reply}")
            took[name].append(reply.ms)
    for name in ("floor", "usher"):
        calls = client.metric(
            "apiserver_admission_webhook_request_total", f'name="{name}.bench'
        )
        require(calls >= rounds, f"the {name} webhook got only {calls:.0f} calls")

    took = {name: ms[warm_up:] for name, ms in took.items()}
    p50 = {name: median(ms) for name, ms in took.items()}
    note(f"{rounds:,} dry-run Pod creates each, one at a time, in shuffled turns:")
    table(
        ["Contender", "p50 ms", "p99 ms"],
        ([CONTENDERS[n], p50[n], percentile(took[n], 99)] for n in CONTENDERS),
    )
    targets(Target("Median, times the floor's", p50["usher"] / p50["floor"], 1.07))
