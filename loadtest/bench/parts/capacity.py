"""A capacity policy in a large cluster, and in one a tenth of its size."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from statistics import median

from client import Json, encode
from cluster import Cluster, pods
from processes import require
from report import Target, note, percentile, table, targets
from run import Run
from servers import Usher
from workload import pod_policy

NAMESPACE, GPU, GPUS_PER_NODE = "pool", "example.com/gpu", 8
POLICY = pod_policy(
    "gpus",
    # Other Pods are counted without being evaluated, which makes them the baseline.
    matchConditions=[
        {"name": "evaluated", "expression": "request.name.startsWith('evaluated-')"}
    ],
    capacity={
        "unit": "GPU",
        "demand": f"quantity(object.spec.containers[0].resources.limits['{GPU}'])",
        "nodes": {"selector": {}, "supply": f"quantity(node.status.capacity['{GPU}'])"},
    },
)


def node(serial: int) -> Json:
    name = f"node-{serial}"
    labels = {"kubernetes.io/hostname": name, "topology.kubernetes.io/zone": "a"}
    capacity = {"cpu": "64", "memory": "256Gi", "pods": "110", GPU: str(GPUS_PER_NODE)}
    images = [
        {"names": [f"registry.example.com/app-{n}@sha256:{n:064}"], "sizeBytes": 10**8}
        for n in range(20)
    ]
    return {
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": capacity, "images": images},
    }


def pod(name: str, gpus: int = 1) -> Json:
    container = {
        "name": "train",
        "image": "registry.example.com/train:1.0",
        "resources": {"limits": {GPU: str(gpus)}},
    }
    return {
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": {"containers": [container]},
    }


@dataclass(frozen=True)
class Result:
    nodes: int
    counted: int
    unevaluated_ms: float
    p50_ms: float
    p99_ms: float
    peak_mib: float
    burst_writes: int


def latencies(cluster: Cluster, serials: range) -> tuple[list[float], list[float]]:
    client = cluster.client()

    def create(name: str) -> float:
        reply = client.post(pods(NAMESPACE), encode(pod(name)))
        require(reply.status == 201, f"a Pod that fits got {reply}")
        return reply.ms

    pairs = [(create(f"plain-{n}"), create(f"evaluated-{n}")) for n in serials]
    return [plain for plain, _ in pairs], [evaluated for _, evaluated in pairs]


def ledger_writes_in_burst(cluster: Cluster, usher: Usher, serials: range) -> int:
    start = threading.Barrier(len(serials))

    def create(serial: int) -> None:
        client = cluster.client()
        try:
            client.get("/livez")
        finally:
            start.wait()
        reply = client.post(pods(NAMESPACE), encode(pod(f"evaluated-burst-{serial}")))
        require(reply.status == 201, f"a Pod that fits got {reply}")

    before = usher.metric("usher_ledger_writes_total")
    with ThreadPoolExecutor(len(serials)) as pool:
        list(pool.map(create, serials))
    return round(usher.metric("usher_ledger_writes_total") - before)


def until_counted(usher: Usher, nodes: int, used: int) -> None:
    def amount(state: str) -> float:
        return usher.metric("usher_capacity", f'state="{state}"')

    usher.process.until(
        f"the ledger to show {nodes} Nodes and {used} Pods",
        lambda: (amount("capacity"), amount("used")) == (nodes * GPUS_PER_NODE, used),
    )


def measure(run: Run) -> None:
    cluster, singles, burst = Cluster(run), run.size(200, 3), run.size(200, 10)
    cluster.prepare_for_usher()
    cluster.create_namespace(NAMESPACE)
    cluster.apply([POLICY])
    results, nodes_made, pods_made = [], 0, 0
    for nodes in run.size([500, 5000], [10, 20]):
        counted = 4 * nodes
        cluster.create_many("/api/v1/nodes", range(nodes_made, nodes), node)
        cluster.create_many(
            pods(NAMESPACE), range(pods_made, counted), lambda n: pod(f"stored-{n}")
        )
        nodes_made, pods_made = nodes, counted + 2 * singles + burst
        with cluster.leader([], "--scan-interval=0s") as usher:
            until_counted(usher, nodes, counted)
            free = nodes * GPUS_PER_NODE - counted
            cluster.until_pod_gets(403, pod("evaluated-too-large", free + 1))
            cluster.until_pod_gets(201, pod("evaluated-exact", free))
            plain, evaluated = latencies(cluster, range(counted, counted + singles))
            writes = ledger_writes_in_burst(
                cluster, usher, range(counted, counted + burst)
            )
            until_counted(usher, nodes, pods_made)
            p50, p99, peak = (
                median(evaluated),
                percentile(evaluated, 99),
                usher.process.peak_mib(),
            )
            results.append(
                Result(nodes, counted, median(plain), p50, p99, peak, writes)
            )
    note(
        f"{singles} real Pod creates, one at a time and in turn with creates that "
        f"skip Usher, then a burst of {burst}:"
    )
    table(
        [
            "Nodes",
            "Counted Pods",
            "Unevaluated p50 ms",
            "p50 ms",
            "p99 ms",
            "Leader's peak MiB",
            "Burst's ledger writes",
        ],
        map(astuple, results),
    )
    small, large = results
    # The sizes cannot take turns, so each is set against its own unevaluated creates.
    growth = (large.p50_ms / large.unevaluated_ms) / (
        small.p50_ms / small.unevaluated_ms
    )
    targets(
        Target("Median over unevaluated, large cluster to small", growth, 1.25),
        Target("Leader's peak MiB", large.peak_mib, 150),
        Target(
            "Ledger writes per request",
            max(r.burst_writes for r in results) / burst,
            0.25,
        ),
    )
