"""Usher, the floor and OPA, called directly."""

from dataclasses import replace

import chart
from h2load import CONNECTIONS, Sample, at_rate, in_turn
from processes import require
from report import Target, note, ratio, table, targets
from run import Run
from servers import Server, start_floor, start_opa, start_usher
from workload import Workload, unsafe

RATES = [100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000]


def check_verdicts(workload: Workload, servers: list[Server]) -> None:
    cases = [(v["policy"], workload.violating(v)) for v in workload.violations]
    cases.append((None, workload.review_of(unsafe(workload.reviewed_pod()))))
    for policy, review in cases:
        found = {
            server.name: server.violated(review, workload.names) for server in servers
        }
        first, *others = found.values()
        require(
            (policy in first if policy else bool(first))
            and all(other == first for other in others),
            f"wrong verdicts on a violation of {policy or 'Pod security'}: {found}",
        )
    covered = len({policy for policy, _ in cases if policy})
    note(
        f"Violating Pods refused by {' and '.join(server.name for server in servers)}"
        f"{', for the same policies' if len(servers) > 1 else ''}: {len(cases)}. "
        f"{covered} of the {len(workload.names)} policies have one of their own."
    )


def latency_against_load(run: Run, servers: list[Server], full: list[Sample]) -> None:
    curves: dict[str, dict[int, Sample]] = {server.name: {} for server in servers}
    for rate in run.size(RATES, [32]):
        for server, most in zip(servers, full, strict=True):
            if run.quick or rate <= most.per_second:
                sample = at_rate(run, server, run.workload.body, rate, run.size(2, 1))
                # h2load waits for each answer, so it hides a backlog from the latency.
                if run.quick or sample.per_second >= 0.9 * rate:
                    curves[server.name][rate] = sample
    rates = sorted({rate for curve in curves.values() for rate in curve})
    note("Latency at fixed rates, as p50 / p99 in ms. A dash is a rate not sustained.")
    table(
        ["Reviews/s", *curves],
        (
            [rate]
            + [
                f"{c[rate].p50_ms:.2f} / {c[rate].p99_ms:.2f}" if rate in c else "-"
                for c in curves.values()
            ]
            for rate in rates
        ),
    )
    if run.svg:
        require(bool(rates), "no rate was sustained, so there is nothing to draw")
        run.svg.write_text(chart.draw(curves))


def measure(run: Run) -> None:
    workload = run.workload
    usher = start_usher(run, workload.objects)
    peers = [start_opa(run, workload.rego)] if workload.rego else []
    if not peers:
        note("OPA is left out: this workload has no Rego.")
    baselines = []
    if run.baseline:
        other_build = replace(run, usher=run.baseline)
        baselines.append(start_usher(other_build, workload.objects, name="Baseline"))
    check_verdicts(workload, [usher, *peers, *baselines])
    servers = [usher, start_floor(run), *peers, *baselines]
    full = in_turn(run, [(server, workload.body) for server in servers], 5, 2)
    peaks = [server.process.peak_mib() for server in servers]
    note(f"At full load, over {CONNECTIONS} connections:")
    table(
        ["Contender", "CPU µs/review", "Reviews/s", "p50 ms", "p99 ms", "Peak MiB"],
        (
            [server.name, s.cpu_us, s.per_second, s.p50_ms, s.p99_ms, peak]
            for server, s, peak in zip(servers, full, peaks, strict=True)
        ),
    )
    ours, floor, *others = full
    opa, before = others[: len(peers)], others[len(peers) :]
    targets(
        Target(
            "CPU, times the floor's (goal: 2)", ratio(ours.cpu_us, floor.cpu_us), 2.5
        ),
        *(
            Target("Throughput, times OPA's", ours.per_second / s.per_second, 10, True)
            for s in opa
        ),
        *(
            Target("CPU, times the baseline's", ratio(ours.cpu_us, s.cpu_us), 1)
            for s in before
        ),
        Target("Peak MiB at full load", peaks[0], 30),
    )
    latency_against_load(run, servers, full)
