"""The background scan: its memory, and what it does to admission."""

import time
from dataclasses import astuple, dataclass
from statistics import median

from client import Json
from cluster import Cluster, pods
from processes import require
from report import Target, note, percentile, table, targets
from run import Run
from servers import Usher, admitted
from workload import placed, unsafe

SCAN_RATE, PLANTED_EVERY, PAUSE, PATIENCE = 500, 100, 0.005, 180


@dataclass(frozen=True)
class Result:
    pods: int
    peak_mib: float
    scanning_p50: float
    scanning_p99: float
    idle_p50: float
    idle_p99: float


def probe(usher: Usher, review: bytes, seconds: float) -> list[tuple[float, float]]:
    """Paced reviews, as the time of day and the latency of each."""
    client, samples, end = usher.client(), [], time.monotonic() + seconds
    client.connection.connect()
    while time.monotonic() < end:
        reply = client.post(usher.path, review)
        require(admitted(usher.answer_in(reply)), f"a good Pod got {reply}")
        samples.append((time.time(), reply.ms))
        time.sleep(PAUSE)
    return samples


def check_findings(run: Run, usher: Usher, planted: int) -> None:
    workload = run.workload
    review = workload.review_of(unsafe(workload.reviewed_pod()))
    broken = usher.violated(review, workload.names)
    require(bool(broken), "the planted Pod violates nothing")
    for name in workload.names:
        found = usher.metric("usher_scan_violations", f'policy="{name}"')
        wanted = planted if name in broken else 0
        require(found == wanted, f"{name}: {found:.0f} violations, not {wanted}")


def scan(run: Run, cluster: Cluster, count: int) -> Result:
    body, flags = run.workload.body, ["--scan-interval=1h", f"--scan-rate={SCAN_RATE}"]
    # The API server keeps a Service of its own there, which a policy may object to.
    flags.append("--exempt-namespaces=default")
    with cluster.leader(run.workload.objects, *flags) as usher:
        samples, deadline = [], time.monotonic() + PATIENCE
        while not (ended := usher.metric("usher_scan_completed_timestamp_seconds")):
            if time.monotonic() > deadline:
                raise usher.process.failure("the scan did not end")
            samples += probe(usher, body, 1)
        peak = usher.process.peak_mib()
        idle = [ms for _, ms in probe(usher, body, run.size(5.0, 0.2))]
        check_findings(run, usher, len(range(0, count, PLANTED_EVERY)))
    # Its start is not published, but its rate says how long it ran at least.
    # Its end is rounded down to a second.
    began = ended + 1 - max(2, count / SCAN_RATE)
    during = [ms for at, ms in samples if began <= at <= ended]
    require(bool(during) or run.quick, "no review was answered during the scan")
    during = during or idle
    return Result(
        count,
        peak,
        median(during),
        percentile(during, 99),
        median(idle),
        percentile(idle, 99),
    )


def measure(run: Run) -> None:
    workload, cluster = run.workload, Cluster(run)
    namespace = workload.review["request"]["namespace"]
    cluster.prepare_for_usher()
    cluster.create_namespace(namespace)

    def stored(serial: int) -> Json:
        pod = workload.pod if serial % PLANTED_EVERY else unsafe(workload.pod)
        return placed(pod, namespace, f"stored-{serial}")

    results: list[Result] = []
    for count in run.size([1000, 10_000], [10, 110]):
        made = results[-1].pods if results else 0
        cluster.until_pod_gets(201, stored(count + 1))
        cluster.create_many(pods(namespace), range(made, count), stored)
        results.append(scan(run, cluster, count))
    note(
        f"Each scan, at {SCAN_RATE} objects a second, found exactly the planted "
        "violations. Latency is that of direct reviews, one at a time, in ms:"
    )
    table(
        ["Pods", "Peak MiB", "Scanning p50", "Scanning p99", "Idle p50", "Idle p99"],
        map(astuple, results),
    )
    small, large = results
    targets(
        Target(
            "Peak memory, large scan to small", large.peak_mib / small.peak_mib, 1.25
        ),
        Target(
            "Median latency, scanning to idle",
            large.scanning_p50 / large.idle_p50,
            1.25,
        ),
    )
