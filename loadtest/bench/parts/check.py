"""What `usher check` takes for one large file."""

import json
import os
import subprocess
from pathlib import Path

from processes import require
from report import Target, note, table, targets
from run import Run

POLICY = Path(__file__).parents[3] / "deploy/policies/team-label.yaml"


def pod(number: int) -> str:
    """About 2 KB of YAML."""
    variables = "".join(
        f"    - name: SETTING_{index}\n      value: the value of setting {index}\n"
        for index in range(28)
    )
    return (
        f"apiVersion: v1\nkind: Pod\nmetadata:\n  name: web-{number}\n"
        "  labels: {team: shop}\nspec:\n  containers:\n  - name: main\n"
        f"    image: registry.example.com/shop:1\n    env:\n{variables}"
    )


def write(path: Path, pods: int, is_list: bool) -> None:
    with path.open("w") as file:
        file.write("apiVersion: v1\nitems:\n" if is_list else "")
        for text in map(pod, range(pods)):
            as_item = "- " + text.rstrip().replace("\n", "\n  ") + "\n"
            file.write(as_item if is_list else f"---\n{text}")
        file.write("kind: List\n" if is_list else "")


def measure_file(run: Run, pods: int, is_list: bool) -> list[float]:
    """The file's size in MiB, and the CPU seconds and peak MiB of checking it."""
    path, results = run.box.path("pods.yaml"), run.box.path("results.jsonl")
    write(path, pods, is_list)
    command = [str(run.usher), "check", "-ojson", f"--policies={POLICY}", str(path)]
    with results.open("wb") as out:
        child = subprocess.Popen(
            command, env=run.box.env, stdout=out, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
    with results.open() as lines:
        admitted = sum(json.loads(line)["allowed"] for line in lines)
    require(status == 0 and admitted == pods, f"{admitted} of {pods} were admitted")
    size = path.stat().st_size / 2**20
    path.unlink()
    return [size, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024]


def measure(run: Run) -> None:
    pods = run.size(100_000, 100)
    documents, items = (measure_file(run, pods, is_list) for is_list in (False, True))
    note(f"{pods:,} Pods in one YAML file:")
    table(
        ["As", "File MiB", "CPU s", "Peak MiB"],
        [["Documents", *documents], ["A List", *items]],
    )
    targets(Target("Peak MiB", max(documents[2], items[2]), 300))
