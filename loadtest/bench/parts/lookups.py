"""A review that looks a key up, among few objects and among many."""

import time

import h2load
from client import Json, encode
from cluster import Cluster, webhook_url
from processes import free_port, require
from report import Target, note, ratio, table, targets
from run import Run
from servers import Usher, admitted, start_usher
from workload import pod_policy

NAMESPACES = 50
GROUP = "bench.example.com"


def definition(kind: str) -> Json:
    plural = f"{kind.lower()}s"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def route(kind: str, serial: int) -> Json:
    """Shaped like an Ingress that kubectl applied, with one host of its own."""
    backend = {"service": {"name": f"app-{serial}", "port": {"number": 8080}}}
    paths = [
        {"path": path, "pathType": "Prefix", "backend": backend}
        for path in ("/", "/api", "/static")
    ]
    host = f"app-{serial}.example.com"
    spec = {
        "ingressClassName": "nginx",
        "tls": [{"hosts": [host], "secretName": f"app-{serial}-tls"}],
        "rules": [{"host": host, "http": {"paths": paths}}],
    }
    applied = {
        "kubectl.kubernetes.io/last-applied-configuration": encode(spec).decode()
    }
    return {
        "apiVersion": f"{GROUP}/v1",
        "kind": kind,
        "metadata": {
            "name": f"app-{serial}",
            "labels": {"app.kubernetes.io/name": f"app-{serial}"},
            "annotations": applied,
        },
        "spec": spec,
    }


def store(cluster: Cluster, kind: str, count: int) -> None:
    cluster.apply([definition(kind)])
    cluster.until_served(f"/apis/{GROUP}/v1/{kind.lower()}s")
    for team in range(NAMESPACES):
        cluster.create_many(
            f"/apis/{GROUP}/v1/namespaces/team-{team}/{kind.lower()}s",
            range(team, count, NAMESPACES),
            lambda serial: route(kind, serial),
        )


def routed_policy(kind: str) -> Json:
    lookup = {
        "name": "routes",
        "apiVersion": f"{GROUP}/v1",
        "kind": kind,
        "fields": ["spec.rules[*].host", "spec.ingressClassName"],
        "keys": "object.spec.rules.map(rule, rule.host)",
    }
    routed = (
        "lookups.routes.byKey(object.metadata.annotations.host)"
        ".exists(route, route.spec.ingressClassName == 'nginx')"
    )
    return pod_policy("routed", lookups=[lookup], validations=[{"expression": routed}])


def review_for(run: Run, serial: int) -> bytes:
    pod = run.workload.reviewed_pod()
    pod["metadata"]["annotations"] = {"host": f"app-{serial}.example.com"}
    return run.workload.review_of(pod)


def start(run: Run, cluster: Cluster, kind: str, count: int) -> tuple[Usher, float]:
    """An installation of its own, and the seconds until it judged by the objects."""
    began, port, name = time.monotonic(), free_port(), f"usher-{kind.lower()}"
    cluster.create_namespace(name)
    usher = start_usher(
        run,
        [routed_policy(kind)],
        *("--cluster", f"--namespace={name}", f"--name={name}"),
        f"--kubeconfig={cluster.kubeconfig}",
        f"--url={webhook_url(port)}",
        f"--peer-listen=127.0.0.1:{free_port()}",
        f"--tls-ca={run.certificate.path}",
        name=f"{count:,} objects",
        port=port,
    )
    last = review_for(run, count - 1)
    usher.process.until("the objects to load", lambda: admitted(usher.ask(last)))
    seconds = time.monotonic() - began
    refused = usher.violated(review_for(run, count), ["routed"])
    require(bool(refused), "a host that no object has was admitted")
    return usher, seconds


def measure(run: Run) -> None:
    cluster = Cluster(run)
    cluster.prepare_for_usher()
    cluster.create_namespace(run.workload.review["request"]["namespace"])
    for team in range(NAMESPACES):
        cluster.create_namespace(f"team-{team}")
    counts = {"Lane": run.size(500, 10), "Route": run.size(50_000, 100)}
    for kind, count in counts.items():
        store(cluster, kind, count)
    started = [start(run, cluster, kind, count) for kind, count in counts.items()]
    contenders = [(usher, review_for(run, 7)) for usher, _ in started]
    few, many = samples = h2load.in_turn(run, contenders, rounds=7, seconds=1.5)
    stored = cluster.client().get(f"/apis/{GROUP}/v1/namespaces/team-0/routes/app-0")
    note(f"One `byKey` for each review. An object is {len(stored.body):,} bytes:")
    table(
        ["Among", "CPU µs per review", "Seconds to start", "Peak MiB"],
        (
            [usher.name, sample.cpu_us, seconds, usher.process.peak_mib()]
            for (usher, seconds), sample in zip(started, samples, strict=True)
        ),
    )
    targets(
        Target("CPU, among many to among few", ratio(many.cpu_us, few.cpu_us), 1.2),
        Target("Peak MiB with many", started[-1][0].process.peak_mib(), 100),
    )
