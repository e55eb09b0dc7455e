"""Many callers sending the largest allowed review at once."""

import http.client
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from processes import require
from report import Target, note, table, targets
from run import Run
from servers import Usher, admitted, not_now, start_usher
from workload import Workload

LARGEST, CHART_LIMIT_MIB = 16 << 20, 512
OUTCOMES = ["Admitted", "Not now", "HTTP 413", "Cut off"]


def largest(workload: Workload, filling: list[str]) -> bytes:
    pod = workload.reviewed_pod()
    container = pod["spec"]["containers"][0]
    container["args"] = [*filling, ""]
    container["args"][-1] = "x" * (LARGEST - len(workload.review_of(pod)))
    return workload.review_of(pod)


def send(usher: Usher, review: bytes, timeout: int, start: threading.Barrier) -> str:
    client = usher.client()
    with closing(client.connection) as connection:
        try:
            start.wait(60)
            # A refusal can come, and the connection close, before the body has gone.
            with suppress(OSError):
                path = f"{usher.path}?timeout={timeout}s"
                connection.request("POST", path, review, client.headers)
            if connection.sock is None:
                return "Cut off"
            response = connection.getresponse()
            body = response.read()
        except (OSError, http.client.HTTPException):
            return "Cut off"
    if response.status != 200:
        return f"HTTP {response.status}"
    answer = json.loads(body)["response"]
    require(admitted(answer) or not_now(answer), f"a wrong verdict: {answer}")
    return "Admitted" if answer["allowed"] else "Not now"


def at_once(usher: Usher, review: bytes, callers: int, timeout: int) -> Counter[str]:
    start = threading.Barrier(callers)
    with ThreadPoolExecutor(callers) as pool:
        return Counter(
            pool.map(lambda _: send(usher, review, timeout, start), range(callers))
        )


def measure(run: Run) -> None:
    workload, callers = run.workload, run.size(200, 2)
    shapes = {
        # The escape keeps a parser from borrowing the string from the body.
        "Long strings": largest(workload, ["x" * 4000 + "\n"] * 4000),
        "1,990,000 tiny values": largest(workload, ["abcde"] * 1_990_000),
    }
    results = {}
    for shape, review in shapes.items():
        usher = start_usher(run, workload.objects)
        outcomes = at_once(usher, review, callers, run.size(10, 30))
        require(outcomes["Admitted"] > 0, f"{shape}: none was admitted: {outcomes}")
        usher.check_admits(workload.body)
        results[shape] = (outcomes, usher.process.peak_mib())
        usher.process.stop()
    columns = list(
        dict.fromkeys(OUTCOMES + [o for seen, _ in results.values() for o in seen])
    )
    note(f"{callers} callers at once, each with a review of {LARGEST >> 20} MiB:")
    table(
        ["Shape", *columns, "Peak MiB"],
        (
            [shape, *(seen[c] for c in columns), peak]
            for shape, (seen, peak) in results.items()
        ),
    )
    targets(
        *(
            Target(f"Peak MiB: {shape}", peak, CHART_LIMIT_MIB)
            for shape, (_, peak) in results.items()
        )
    )
