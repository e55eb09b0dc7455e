"""Loads a server with h2load, over HTTP/1.1 as the API server does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from processes import require
from report import percentile, table
from run import Run
from servers import Server

CONNECTIONS = 16
# h2load has one thread, so its own handshakes delay the first answers that it reads.
CONNECTING_US = 200_000


@dataclass(frozen=True)
class Sample:
    cpu_us: float
    per_second: float
    p50_ms: float
    p99_ms: float


def _load(run: Run, server: Server, review: bytes, *flags: str) -> Sample:
    body, log = run.box.write("review.json", review), run.box.path("requests.tsv")
    refusals, cpu = server.refusals(), server.process.cpu_seconds()
    summary = run.box.output(
        "h2load",
        *("--h1", f"--clients={CONNECTIONS}", f"--data={body}", f"--log-file={log}"),
        "--header=content-type: application/json",
        "--tls13-ciphers=TLS_AES_128_GCM_SHA256",
        "--groups=X25519",
        *flags,
        f"https://127.0.0.1:{server.port}{server.path}",
    )
    cpu = server.process.cpu_seconds() - cpu
    # Each line is a request's start, status and duration, in microseconds.
    rows = [tuple(map(int, line.split())) for line in log.read_text().splitlines()]
    log.unlink()
    require(
        bool(rows)
        and all(status == 200 for _, status, _ in rows)
        and "TLSv1.3" in summary
        and bool(re.search(r" 0 failed, 0 errored", summary)),
        f"requests to {server.name} failed:\n{summary}",
    )
    # h2load reads no bodies, so the server's own counters vouch for the verdicts.
    require(server.refusals() == refusals, f"{server.name} refused a good Pod")
    began = min(rows)[0]
    span = max(start + took for start, _, took in rows) - began
    connected = began if run.quick else began + CONNECTING_US
    ms = [took / 1000 for start, _, took in rows if start >= connected]
    return Sample(
        cpu / len(rows) * 1e6,
        len(rows) / span * 1e6,
        percentile(ms, 50),
        percentile(ms, 99),
    )


def saturate(run: Run, server: Server, review: bytes, seconds: float) -> Sample:
    if run.quick:
        return _load(run, server, review, f"--requests={2 * CONNECTIONS}")
    return _load(run, server, review, f"--duration={seconds * 1000:.0f}ms")


def at_rate(run: Run, server: Server, review: bytes, rate: int, seconds: int) -> Sample:
    # Staggered, or every connection would send at the same instant.
    stagger = max(1, round(1000 / rate))
    return _load(
        run,
        server,
        review,
        f"--rps={rate / CONNECTIONS}",
        f"--requests={rate * seconds}",
        *("--rate=1", f"--rate-period={stagger}ms"),
    )


def _saturate_alone(
    run: Run, server: Server, review: bytes, seconds: float, everyone: list[Server]
) -> Sample:
    idle = [other for other in everyone if other.process is not server.process]
    before = [other.process.cpu_seconds() for other in idle]
    sample = saturate(run, server, review, seconds)
    for other, cpu in zip(idle, before, strict=True):
        require(
            run.quick or other.process.cpu_seconds() - cpu < seconds / 4,
            f"{other.name} was busy in the turn of {server.name}, which spoils both",
        )
    return sample


def in_turn(
    run: Run, contenders: Sequence[tuple[Server, bytes]], rounds: int, seconds: float
) -> list[Sample]:
    """Each contender's medians at full load, over rounds that share any drift."""
    for server, review in contenders:
        server.check_admits(review)
        if not run.quick:
            saturate(run, server, review, 0.5)
    everyone = [server for server, _ in contenders]
    turns = [
        [_saturate_alone(run, s, review, seconds, everyone) for s, review in contenders]
        for _ in range(run.size(rounds, 1))
    ]
    return [
        Sample(
            median(sample.cpu_us for sample in samples),
            median(sample.per_second for sample in samples),
            median(sample.p50_ms for sample in samples),
            median(sample.p99_ms for sample in samples),
        )
        for samples in zip(*turns, strict=True)
    ]


def compare(run: Run, servers: Sequence[Server], review: bytes) -> list[float]:
    """Prints a table of the servers at full load, and returns each one's CPU for a review."""
    samples = in_turn(run, [(server, review) for server in servers], 5, 2)
    table(
        ["Contender", "CPU µs/review", "Reviews/s", "p50 ms", "Peak MiB"],
        (
            [server.name, s.cpu_us, s.per_second, s.p50_ms, server.process.peak_mib()]
            for server, s in zip(servers, samples, strict=True)
        ),
    )
    return [sample.cpu_us for sample in samples]
