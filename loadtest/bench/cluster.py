"""A real etcd and kube-apiserver, and Usher installed against them."""

import base64
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from client import Client, Json, encode
from processes import free_port, require
from run import Run
from servers import Usher, start_usher
from workload import documents

REGISTRATION = "/apis/admissionregistration.k8s.io/v1"
FLAGS = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.96.0.0/24",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--authorization-mode=RBAC",
    "--allow-privileged",
    # No controller runs to make the ServiceAccounts that this plugin asks for.
    "--disable-admission-plugins=ServiceAccount",
]


def pods(namespace: str, dry_run: bool = False) -> str:
    return f"/api/v1/namespaces/{namespace}/pods" + ("?dryRun=All" if dry_run else "")


def webhook_url(port: int) -> str:
    # This reaches loopback, yet gets HTTP/1.1 as in production; 127.0.0.1 gets HTTP/2.
    return f"https://0.0.0.0:{port}"


class Cluster:
    def __init__(self, run: Run) -> None:
        self.run, self.port, self.token = run, free_port(), secrets.token_hex()
        box, certificate = run.box, run.certificate
        self.ca_bundle = base64.b64encode(certificate.path.read_bytes()).decode()
        store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        box.start(
            "etcd",
            *(f"--data-dir={box.path('etcd')}", "--unsafe-no-fsync"),
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            patience=0,
        )
        tokens = box.write("tokens.csv", f"{self.token},admin,1,system:masters\n")
        self.process = box.start(
            "kube-apiserver",
            f"--etcd-servers={store}",
            f"--secure-port={self.port}",
            f"--tls-cert-file={certificate.path}",
            f"--tls-private-key-file={certificate.key}",
            f"--service-account-key-file={certificate.path}",
            f"--service-account-signing-key-file={certificate.key}",
            f"--token-auth-file={tokens}",
            *FLAGS,
            patience=0,
        )
        self.kubeconfig = box.write("kubeconfig", encode(self._kubeconfig()))
        self.until_served("/readyz")

    def _kubeconfig(self) -> Json:
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority-data": self.ca_bundle,
        }
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "bench",
            "clusters": [{"name": "bench", "cluster": cluster}],
            "users": [{"name": "bench", "user": {"token": self.token}}],
            "contexts": [
                {"name": "bench", "context": {"cluster": "bench", "user": "bench"}}
            ],
        }

    def client(self) -> Client:
        return Client(self.port, self.run.certificate.trust, self.token)

    def until_served(self, path: str) -> None:
        self.process.until(path, lambda: self.client().get(path).status == 200)

    def until_pod_gets(self, status: int, pod: Json) -> None:
        """Nothing tells when a configuration is taken up, except trying it."""
        path = pods(pod["metadata"]["namespace"], dry_run=True)
        self.process.until(
            f"a Pod to get {status} from {path}",
            lambda: self.client().post(path, encode(pod)).status == status,
        )

    def create(self, path: str, item: Json) -> None:
        reply = self.client().post(path, encode(item))
        require(reply.status == 201, f"cannot create in {path}: {reply}")

    def create_namespace(self, name: str) -> None:
        self.create("/api/v1/namespaces", {"metadata": {"name": name}})

    def create_many(
        self, path: str, serials: range, make: Callable[[int], Json]
    ) -> None:
        def create_share(share: range) -> None:
            client = self.client()
            for serial in share:
                reply = client.post(path, encode(make(serial)))
                require(reply.status == 201, f"cannot create in {path}: {reply}")

        # In batches, so that an interrupt need not wait for them all.
        with ThreadPoolExecutor(8) as pool:
            for start in range(0, len(serials), 1000):
                batch = serials[start : start + 1000]
                list(pool.map(create_share, (batch[i::8] for i in range(8))))

    def apply(self, objects: list[Json] | str) -> None:
        self.kubectl(objects, "create", "--validate=false")

    def kubectl(self, objects: list[Json] | str, *words: str) -> None:
        text = objects if isinstance(objects, str) else documents(objects)
        self.run.box.output(
            "kubectl",
            *(f"--kubeconfig={self.kubeconfig}", *words),
            f"--filename={self.run.box.write('objects.yaml', text)}",
        )

    def prepare_for_usher(self) -> None:
        self.create_namespace("usher")
        self.apply(self.run.box.output(str(self.run.usher), "crds"))
        self.until_served("/apis/usher.dev/v1/admissionpolicies")

    @contextmanager
    def leader(self, policies: list[Json], *flags: str) -> Iterator[Usher]:
        """A fresh process, so that its peak memory belongs to this cluster's size."""
        port = free_port()
        usher = start_usher(
            self.run,
            policies,
            *("--cluster", "--namespace=usher", f"--kubeconfig={self.kubeconfig}"),
            f"--url={webhook_url(port)}",
            f"--peer-listen=127.0.0.1:{free_port()}",
            f"--tls-ca={self.run.certificate.path}",
            *flags,
            port=port,
        )
        usher.process.until(
            "registration", lambda: usher.metric("usher_registered") > 0
        )
        yield usher
        usher.process.stop()
        # Left behind, they would refuse every Pod.
        for phase in ("validating", "mutating"):
            path = f"{REGISTRATION}/{phase}webhookconfigurations/usher"
            self.client().send("DELETE", path)
