"""What mutations cost, and what one tenant's cost the replica and the others."""

import asyncio
import base64
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from client import Json
from every_format import labelling
from h2load import compare, saturate
from openloop import Caller
from processes import require
from report import Target, note, percentile, ratio, table, targets
from run import Run
from servers import Usher, admitted, not_now, start_floor, start_usher
from workload import pod_policy

DEFAULTS = Path(__file__).parents[3] / "deploy/policies/container-defaults.yaml"
CALLERS, MUTATORS, QUIET_RATE = 16, 30, 40


def pod_with_env(run: Run, entries: int) -> bytes:
    """A review of a Pod that `container-defaults.yaml` changes."""
    pod = run.workload.reviewed_pod()
    pod["spec"].pop("securityContext", None)
    pod["spec"]["containers"][0].pop("securityContext", None)
    pod["spec"]["containers"][0]["env"] = [{"name": "A"}] * entries
    return run.workload.review_of(pod)


def mutate(usher: Usher, review: bytes) -> str:
    reply = usher.client().post("/mutate?timeout=30s", review)
    answer = usher.answer_in(reply)
    is_patched = admitted(answer) and "patch" in answer
    require(is_patched or not_now(answer), f"a wrong verdict: {json.dumps(answer)}")
    return "Patched" if is_patched else "Not now"


def large_pods(run: Run) -> Target:
    review = pod_with_env(run, run.size(230_000, 20_000))
    usher = start_usher(run, [], f"--policies={DEFAULTS}")
    reviews = [review] * run.size(20 * CALLERS, 2)
    with ThreadPoolExecutor(CALLERS) as pool:
        outcomes = Counter(pool.map(lambda body: mutate(usher, body), reviews))
    require(outcomes["Patched"] > 0, f"none was patched: {outcomes}")
    peak = usher.process.peak_mib()
    usher.process.stop()
    note(f"{CALLERS} callers send Pods of {len(review):,} bytes to {DEFAULTS.name}:")
    table(
        ["Patched", "Not now", "Peak MiB"],
        [[outcomes["Patched"], outcomes["Not now"], peak]],
    )
    return Target("Peak MiB with large Pods", peak, 300)


def adding_a_label(number: int) -> Json:
    return pod_policy(f"label-{number}", **labelling(f"l{number}"))


def ten_labels(run: Run) -> Target:
    usher = start_usher(run, [adding_a_label(number) for number in range(10)])
    usher = replace(usher, path="/mutate")
    patch = json.loads(base64.b64decode(usher.ask(run.workload.body)["patch"]))
    added = {operation["path"].rpartition("/")[2] for operation in patch}
    require(added == {f"l{number}" for number in range(10)}, f"a wrong patch: {patch}")
    note("Ten mutators each add a label:")
    ours, floor = compare(run, [usher, start_floor(run)], run.workload.body)
    usher.process.stop()
    return Target("CPU of ten mutators, times the floor's", ratio(ours, floor), 5)


def quiet_tenant(run: Run) -> Target:
    # Just too small for Usher to take it for a large review.
    review = pod_with_env(run, (120_000 - len(run.workload.body)) // 13)
    mutators = [adding_a_label(number) for number in range(MUTATORS)]
    usher = start_usher(run, [*run.workload.objects, *mutators])
    require(mutate(usher, review) == "Patched", "the mutators changed nothing")
    quiet, seconds = run.workload.review_in("quiet"), run.size(8, 1)
    with ThreadPoolExecutor(1) as pool:
        noisy = replace(usher, path="/mutate?timeout=30s")
        load = pool.submit(saturate, run, noisy, review, seconds + 1)
        calls = asyncio.run(Caller(usher, 10).arrive(quiet, QUIET_RATE, seconds))
        sample = load.result()
    for call in calls:
        require(bool(call.answer and admitted(call.answer)), f"wrong: {call}")
    ms = [call.seconds * 1000 for call in calls]
    note(
        f"One tenant keeps {MUTATORS} mutators busy with Pods of {len(review):,} bytes, "
        f"and a quiet one sends {QUIET_RATE} validations a second:"
    )
    table(
        ["Mutated Pods/s", "CPU µs each", "Quiet p50 ms", "Quiet longest ms"],
        [[sample.per_second, sample.cpu_us, percentile(ms, 50), max(ms)]],
    )
    return Target("The quiet tenant's longest wait, in ms", max(ms), 100)


def measure(run: Run) -> None:
    targets(ten_labels(run), large_pods(run), quiet_tenant(run))
