"""CEL policies' latency beside a remote that never answers."""

import asyncio

from openloop import Caller
from processes import require
from report import Target, note, percentile, table, targets
from run import Run
from servers import admitted, not_now, start_usher
from workload import pod_policy

DEADLINE, RATE, STUCK_RATE = 2, 50, 100


async def hang(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        await reader.read()
    except (OSError, asyncio.CancelledError):
        pass
    writer.close()


async def latencies(run: Run) -> tuple[list[float], list[float]]:
    """In ms: alone, and while other reviews wait for the remote."""
    review = run.workload.review_in
    stub = await asyncio.start_server(hang, "127.0.0.1", 0)
    try:
        url = f"http://127.0.0.1:{stub.sockets[0].getsockname()[1]}/"
        selector = {"matchLabels": {"kubernetes.io/metadata.name": "stuck"}}
        hung = pod_policy(
            "hung",
            matchResources={"namespaceSelector": selector},
            remote={"urls": [url], "sideEffects": "None"},
        )
        usher = start_usher(run, [*run.workload.objects, hung])
        caller, seconds = Caller(usher, DEADLINE), run.size(10, 1)
        alone = await caller.arrive(review("other"), RATE, seconds)
        beside, stuck = await asyncio.gather(
            caller.arrive(review("other"), RATE, seconds),
            Caller(usher, DEADLINE).arrive(review("stuck"), STUCK_RATE, seconds),
        )
    finally:
        stub.close()
    for calls, is_right in [(alone + beside, admitted), (stuck, not_now)]:
        for call in calls:
            require(bool(call.answer and is_right(call.answer)), f"wrong: {call}")
    return [c.seconds * 1000 for c in alone], [c.seconds * 1000 for c in beside]


def measure(run: Run) -> None:
    alone, beside = asyncio.run(latencies(run))
    note(
        f"{RATE} reviews a second for the workload alone, timed from when each was due:"
    )
    table(
        ["Other reviews", "p50 ms", "p99 ms"],
        [
            [case, percentile(ms, 50), percentile(ms, 99)]
            for case, ms in [
                ("None", alone),
                (f"{STUCK_RATE} a second for a hung remote", beside),
            ]
        ],
    )
    slowdown = percentile(beside, 50) / percentile(alone, 50)
    targets(Target("Median, beside it to alone", slowdown, 1.25))
