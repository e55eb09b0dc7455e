"""A warm review of an attested image against one CEL rule, and the cost of staying warm."""

import tarfile

from client import Client, Json, encode
from h2load import in_turn
from processes import Process, Sandbox, free_port, require
from report import Target, note, ratio, table, targets
from run import Run
from servers import admitted, start_usher
from workload import pod_policy

PREDICATES = {
    "https://example.com/provenance/v1": (
        {"builder": {"id": "https://ci.example.com/runner"}},
        "predicate.builder.id.startsWith('https://ci.example.com/')",
    ),
    "https://example.com/sbom/v1": (
        {"packages": [{"name": f"package-{number}"} for number in range(2000)]},
        "predicate.packages.all(p, p.name != 'log4j')",
    ),
}


def start_registry(box: Sandbox) -> tuple[Process, str]:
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
    return registry, f"127.0.0.1:{port}"


def push(box: Sandbox, repository: str) -> str:
    """Pushes a new image, and returns its name with its digest."""
    layer = box.path("layer.tar")
    with tarfile.open(layer, "w") as archive:
        archive.add(box.write("content", repository), "content")
    flags = ["--oci-empty-base", "-f", str(layer), "-t", f"{repository}:1"]
    return box.output("crane", "append", *flags).strip()


def cosign(box: Sandbox, *words: str) -> None:
    offline = ["--use-signing-config=false", "--tlog-upload=false"]
    box.output("cosign", *words, "-y", "--key=cosign.key", *offline, COSIGN_PASSWORD="")


def push_signed(box: Sandbox, repository: str) -> str:
    image = push(box, repository)
    cosign(box, "sign", image)
    return image


def push_attested(box: Sandbox, repository: str) -> str:
    image = push_signed(box, repository)
    for kind, (predicate, _) in PREDICATES.items():
        path = box.write("predicate.json", encode(predicate))
        cosign(box, "attest", f"--type={kind}", f"--predicate={path}", image)
    return image


def policy_for(box: Sandbox, host: str, keys: list[str], **rule: object) -> Json:
    trust = [{"cosign": {"key": (box.folder / key).read_text()}} for key in keys]
    images = {
        "rules": [{"patterns": [f"{host}/**"], "trust": trust, **rule}],
        "unmatched": "Deny",
        "registries": [{"host": host, "plainHTTP": True}],
    }
    return pod_policy("signed", images=images)


def review_of(run: Run, image: str) -> bytes:
    pod = run.workload.reviewed_pod()
    for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
        container["image"] = image
    return run.workload.review_of(pod)


def attestation_policy(box: Sandbox, host: str) -> Json:
    attestations = [
        {"predicateType": kind, "validations": [{"expression": expression}]}
        for kind, (_, expression) in PREDICATES.items()
    ]
    return policy_for(box, host, ["cosign.pub"], attestations=attestations)


def warm_review(run: Run, host: str) -> Target:
    box = run.box
    verifier = start_usher(run, [attestation_policy(box, host)])
    attested = review_of(run, push_attested(box, f"{host}/attested"))
    verifier.process.until("verification", lambda: admitted(verifier.ask(attested)), 30)
    refused = verifier.violated(
        review_of(run, push_signed(box, f"{host}/bare")), ["signed"]
    )
    require(bool(refused), "an image with no attestation was not refused")
    prefix = f"object.spec.containers.all(c, c.image.startsWith('{host}/'))"
    cel = start_usher(run, [pod_policy("prefix", validations=[{"expression": prefix}])])
    warm, plain = in_turn(run, [(verifier, attested), (cel, attested)], 7, 1.5)
    note("The same review for both. Its image is signed, and has two attestations.")
    table(
        ["Policy", "CPU µs/review", "Reviews/s", "p50 ms", "p99 ms"],
        (
            [name, s.cpu_us, s.per_second, s.p50_ms, s.p99_ms]
            for name, s in [("The image, warm", warm), ("One CEL rule", plain)]
        ),
    )
    return Target("CPU, times CEL's", ratio(warm.cpu_us, plain.cpu_us), 1.3)


def staying_warm(run: Run, registry: Process, host: str) -> Target:
    """A second key has every image verified again, as half an hour would."""
    box = run.box
    images = [push_signed(box, f"{host}/app{n}") for n in range(run.size(100, 3))]
    box.output(
        "cosign", "generate-key-pair", "--output-key-prefix=new", COSIGN_PASSWORD=""
    )
    path = box.write("warm.json", encode(policy_for(box, host, ["cosign.pub"])))
    verifier = start_usher(run, [], f"--policies={path}")

    def manifests_fetched() -> int:
        """Verifies every image, and counts the manifests that Usher has fetched so far."""
        for image in images:
            require(
                admitted(verifier.ask(review_of(run, image))), f"{image} was refused"
            )
        calls = [
            line
            for line in registry.log.read_text().splitlines()
            if line.endswith('"usher"')
        ]
        return sum('"GET ' in c and "/manifests/" in c and '" 200 ' in c for c in calls)

    def reloads() -> float:
        return verifier.metric("usher_policy_reloads_total", 'result="ok"')

    first, reloaded = manifests_fetched(), reloads()
    require(first >= len(images), "the registry's log shows no manifest")
    box.write(
        "next.json", encode(policy_for(box, host, ["cosign.pub", "new.pub"]))
    ).replace(path)
    verifier.process.until("the reload", lambda: reloads() > reloaded)
    again = manifests_fetched() - first
    verified = verifier.metric("usher_image_lookups_total", 'result="fetched"')
    require(verified == 2 * len(images), "the images were not verified again")
    return Target(f"Manifests fetched to verify {len(images)} images again", again, 0)


def measure(run: Run) -> None:
    registry, host = start_registry(run.box)
    run.box.output("cosign", "generate-key-pair", COSIGN_PASSWORD="")
    targets(warm_review(run, host), staying_warm(run, registry, host))
