"""A slow remote validator at its capacity and at three times it, and a quiet tenant."""

import asyncio
import json
import time
from dataclasses import dataclass

from client import encode
from openloop import Call, Caller, message, read_message
from processes import require
from report import Target, note, percentile, ratio, table, targets
from run import Run
from servers import Usher, admitted, not_now, start_usher
from workload import pod_policy

DELAY, DEADLINE, QUIET_RATE = 0.05, 2, 5


async def validate_slowly(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        while True:
            review = json.loads((await read_message(reader))[1])
            await asyncio.sleep(DELAY)
            response = {"uid": review.pop("request")["uid"], "allowed": True}
            writer.write(
                message("HTTP/1.1 200 OK", encode(review | {"response": response}))
            )
    except (OSError, EOFError, asyncio.CancelledError):
        writer.close()


def useful(call: Call) -> bool:
    return call.answer is not None and admitted(call.answer) and call.seconds < DEADLINE


@dataclass(frozen=True)
class Phase:
    rate: int
    seconds: int
    noisy: list[Call]
    quiet: list[Call]
    resident: list[float]

    def useful_rate(self) -> float:
        # Not the backlog that drains after arrivals have stopped.
        end = self.noisy[0].due + self.seconds
        calls = self.noisy + self.quiet
        return sum(useful(call) and call.ended <= end for call in calls) / self.seconds

    def late(self) -> int:
        calls = self.noisy + self.quiet
        return sum(call.answer is None or call.seconds >= DEADLINE for call in calls)

    def quiet_losses(self) -> int:
        return sum(not useful(call) for call in self.quiet)

    def row(self) -> list[object]:
        calls = self.noisy + self.quiet
        return [
            self.rate,
            self.useful_rate(),
            sum(call.answer is not None and not_now(call.answer) for call in calls),
            self.late(),
            max(call.seconds for call in calls) * 1000,
            f"{self.quiet_losses()} of {len(self.quiet)}",
            percentile([call.seconds * 1000 for call in self.quiet], 99),
        ]


async def offer(run: Run, usher: Usher, rate: int, seconds: int) -> Phase:
    def review(tenant: str) -> bytes:
        return run.workload.review_in(tenant, userInfo={"username": tenant})

    async def watch_memory() -> list[float]:
        start, samples = time.monotonic(), []
        for second in range(1, seconds + 1):
            await asyncio.sleep(start + second - time.monotonic())
            samples.append(await asyncio.to_thread(usher.process.resident_mib))
        return samples

    noisy, quiet, resident = await asyncio.gather(
        Caller(usher, DEADLINE).arrive(review("noisy"), rate - QUIET_RATE, seconds),
        Caller(usher, DEADLINE).arrive(review("quiet"), QUIET_RATE, seconds),
        watch_memory(),
    )
    for call in noisy + quiet:
        if answer := call.answer:
            require(admitted(answer) or not_now(answer), f"a wrong verdict: {answer}")
    require(any(map(useful, noisy + quiet)), "no review was admitted")
    return Phase(rate, seconds, noisy, quiet, resident)


async def phases(run: Run, concurrency: int, capacity: int) -> tuple[Phase, Phase]:
    stub = await asyncio.start_server(validate_slowly, "127.0.0.1", 0)
    try:
        url = f"http://127.0.0.1:{stub.sockets[0].getsockname()[1]}/"
        remote = {"urls": [url], "sideEffects": "None"}
        usher = start_usher(
            run, [pod_policy("slow", maxConcurrency=concurrency, remote=remote)]
        )
        return (
            await offer(run, usher, capacity, run.size(10, 1)),
            await offer(run, usher, 3 * capacity, run.size(24, 2)),
        )
    finally:
        stub.close()


def measure(run: Run) -> None:
    concurrency = run.size(8, 1)
    capacity = round(concurrency / DELAY)
    level, over = asyncio.run(phases(run, concurrency, capacity))
    note(
        f"The validator takes {DELAY * 1000:.0f} ms, {concurrency} at once: at most "
        f"{capacity} a second. The deadline is {DEADLINE} s. The quiet tenant sends "
        f"{QUIET_RATE} a second. Times count from when a review was due to be sent."
    )
    table(
        [
            "Offered/s",
            "Useful/s",
            "Not now",
            "Late or lost",
            "Slowest ms",
            "Quiet: lost",
            "Quiet: p99 ms",
        ],
        [level.row(), over.row()],
    )
    note(
        f"Resident MiB, each second of overload: {' '.join(f'{m:.0f}' for m in over.resident)}"
    )
    peak, half = max(level.useful_rate(), over.useful_rate()), len(over.resident) // 2
    targets(
        Target(
            "Useful throughput, of its peak", ratio(over.useful_rate(), peak), 0.9, True
        ),
        Target("Answers late or lost", level.late() + over.late(), 0),
        Target(
            "Memory, second half to first",
            max(over.resident[half:]) / max(over.resident[:half]),
            1.1,
        ),
        Target("Quiet tenant's losses", level.quiet_losses() + over.quiet_losses(), 0),
    )
