"""How the cost of a review grows with the policies and with the object."""

import copy

from client import Json
from h2load import in_turn
from report import Target, note, ratio, table, targets
from run import Run
from servers import start_usher
from workload import POLICY, Workload, rule


def copies(workload: Workload, count: int) -> list[tuple[Json, Json]]:
    """Renamed copies of the policies, each with a binding."""
    policies = [item for item in workload.objects if item["kind"] == POLICY]
    pairs = []
    for serial in range(count):
        policy = copy.deepcopy(policies[serial % len(policies)])
        name = f"copy-{serial}"
        policy["metadata"] = {"name": name}
        binding = {
            "apiVersion": policy["apiVersion"],
            "kind": f"{POLICY}Binding",
            "metadata": {"name": name},
            "spec": {"policyName": name, "validationActions": ["Deny"]},
        }
        pairs.append((policy, binding))
    return pairs


def for_other_resources(workload: Workload, count: int) -> list[tuple[Json, Json]]:
    pairs = copies(workload, count)
    for serial, (policy, _) in enumerate(pairs):
        rules = [rule(f"group-{serial % 100}.example.com", "widgets")]
        policy["spec"]["matchConstraints"] = {"resourceRules": rules}
    return pairs


def for_other_labels(workload: Workload, count: int) -> list[tuple[Json, Json]]:
    pairs = copies(workload, count)
    for serial, (_, binding) in enumerate(pairs):
        selector = "objectSelector" if serial % 2 else "namespaceSelector"
        labels = {"matchLabels": {"team": f"team-{serial}"}}
        binding["spec"]["matchResources"] = {selector: labels}
    return pairs


def ten_times_larger(workload: Workload) -> bytes:
    """Ten times the parts that policies loop over, padded to ten times the bytes."""
    pod = workload.reviewed_pod()
    for field in ("containers", "volumes"):
        items = pod["spec"].get(field, [])
        items += [i | {"name": f"{i['name']}-{n}"} for n in range(9) for i in items]
    metadata = pod["metadata"]
    metadata["managedFields"] = metadata.get("managedFields", []) * 10
    missing = 10 * len(workload.body) - len(workload.review_of(pod))
    # Each of these takes 100 bytes.
    notes = {f"example.com/note-{n:05}": "x" * 72 for n in range(missing // 100)}
    metadata["annotations"] = metadata.get("annotations", {}) | notes
    return workload.review_of(pod)


def measure(run: Run) -> None:
    workload, others, matching = run.workload, run.size(1000, 50), run.size(10, 2)
    body, count = workload.body, len(workload.names)
    cases = [
        ("The workload", [], body),
        (
            f"{others:,} more for other resources",
            for_other_resources(workload, others),
            body,
        ),
        (f"{others:,} more for other labels", for_other_labels(workload, others), body),
        ("10 times the object", [], ten_times_larger(workload)),
        (
            f"{matching} times the matching policies",
            copies(workload, (matching - 1) * count),
            body,
        ),
    ]
    contenders = [
        (
            start_usher(run, workload.objects + [o for pair in more for o in pair]),
            review,
        )
        for _, more, review in cases
    ]
    samples = in_turn(run, contenders, 7, 1.5)
    table(
        ["Case", "Policies", "Review bytes", "CPU µs/review", "Reviews/s", "Peak MiB"],
        (
            [
                name,
                count + len(more),
                len(review),
                s.cpu_us,
                s.per_second,
                usher.process.peak_mib(),
            ]
            for (name, more, review), (usher, _), s in zip(
                cases, contenders, samples, strict=True
            )
        ),
    )
    note("The added policies are renamed copies of the workload's.")
    targets(
        *(
            Target(f"CPU ratio: {name}", ratio(s.cpu_us, samples[0].cpu_us), bound)
            for (name, _, _), s, bound in zip(
                cases[1:], samples[1:], [1.1, 1.1, 11, 11], strict=True
            )
        )
    )
