"""A warm review of signed images, against one that needs only CEL."""

import tarfile

from client import Client, encode
from h2load import in_turn
from processes import Sandbox, free_port, require
from report import Target, note, ratio, table, targets
from run import Run
from servers import admitted, start_usher
from workload import pod_policy


def start_registry(box: Sandbox) -> str:
    port = free_port()
    config = {
        "version": "0.1",
        "log": {"level": "error"},
        "http": {"addr": f"127.0.0.1:{port}"},
        "storage": {"filesystem": {"rootdirectory": str(box.path("storage"))}},
    }
    path = box.write("registry.yml", encode(config))
    registry = box.start("docker-registry", "serve", str(path))
    registry.until("the registry", lambda: Client(port).get("/v2/").status == 200)
    return f"127.0.0.1:{port}"


def push(box: Sandbox, repository: str) -> str:
    """Pushes a new image, and returns its name with its digest."""
    layer = box.path("layer.tar")
    with tarfile.open(layer, "w") as archive:
        archive.add(box.write("content", repository), "content")
    flags = ["--oci-empty-base", "-f", str(layer), "-t", f"{repository}:1"]
    return box.output("crane", "append", *flags).strip()


def push_signed(box: Sandbox, repository: str) -> str:
    image = push(box, repository)
    offline = ["--use-signing-config=false", "--tlog-upload=false"]
    box.output(
        "cosign", "sign", "-y", "--key=cosign.key", *offline, image, COSIGN_PASSWORD=""
    )
    return image


def measure(run: Run) -> None:
    box, workload = run.box, run.workload
    host, pod = start_registry(box), workload.reviewed_pod()
    box.output("cosign", "generate-key-pair", COSIGN_PASSWORD="")
    containers = pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    for container in containers:
        container["image"] = push_signed(box, f"{host}/{container['name']}")
    signed = workload.review_of(pod)
    containers[0]["image"] = push(box, f"{host}/unsigned")
    images = {
        "patterns": [f"{host}/**"],
        "unmatched": "Deny",
        "registries": [{"host": host, "plainHTTP": True}],
        "trust": [{"cosign": {"key": (box.folder / "cosign.pub").read_text()}}],
    }
    verifier = start_usher(run, [pod_policy("signed", images=images)])
    verifier.process.until("verification", lambda: admitted(verifier.ask(signed)), 30)
    refused = verifier.violated(workload.review_of(pod), ["signed"])
    require(bool(refused), "an unsigned image was not refused")
    prefix = f"object.spec.containers.all(c, c.image.startsWith('{host}/'))"
    cel = start_usher(run, [pod_policy("prefix", validations=[{"expression": prefix}])])

    def fetches() -> float:
        return verifier.metric("usher_image_lookups_total", 'result="fetched"')

    before = fetches()
    warm, plain = in_turn(run, [(verifier, signed), (cel, signed)], 5, 1.5)
    note(
        f"The same review for both, with {len(containers)} signed images by digest. "
        f"Registry lookups while it was timed: {fetches() - before:.0f}."
    )
    table(
        ["Policy", "CPU µs/review", "Reviews/s", "p50 ms", "p99 ms"],
        (
            [name, s.cpu_us, s.per_second, s.p50_ms, s.p99_ms]
            for name, s in [("Signed images, warm", warm), ("One CEL rule", plain)]
        ),
    )
    targets(Target("CPU, times CEL's", ratio(warm.cpu_us, plain.cpu_us), 2))
