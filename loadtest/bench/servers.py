"""The contenders that answer reviews: Usher, the floor and OPA."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path

from client import Client, Json, Reply
from processes import Process, free_port, require
from run import Run
from workload import documents

# A v1beta1 answer needs no uid, so a constant is a valid webhook.
NGINX = """
daemon off;
worker_processes auto;
pid {folder}/pid;
events {{ worker_connections 1024; }}
http {{
  access_log off;
  client_body_temp_path {folder}/body;
  proxy_temp_path {folder}/proxy;
  fastcgi_temp_path {folder}/fastcgi;
  uwsgi_temp_path {folder}/uwsgi;
  scgi_temp_path {folder}/scgi;
  keepalive_requests 100000000;
  server {{
    listen 127.0.0.1:{port} ssl reuseport;
    ssl_protocols TLSv1.3;
    ssl_certificate {certificate};
    ssl_certificate_key {key};
    default_type application/json;
    return 200 '{{"apiVersion":"admission.k8s.io/v1beta1","kind":"AdmissionReview","response":{{"allowed":true}}}}';
  }}
}}
"""


def admitted(answer: Json) -> bool:
    """Allowed on its merits, and not for want of a verdict."""
    return answer["allowed"] and "failed-open" not in answer.get("auditAnnotations", {})


def not_now(answer: Json) -> bool:
    return not answer["allowed"] and answer["status"]["code"] == 429


@dataclass
class Server:
    name: str
    process: Process
    port: int
    path: str
    trust: ssl.SSLContext

    def client(self) -> Client:
        return Client(self.port, self.trust)

    def answer_in(self, reply: Reply) -> Json:
        require(reply.status == 200, f"{self.name} answered {reply}")
        answer: Json = reply.json()["response"]
        return answer

    def ask(self, review: bytes) -> Json:
        return self.answer_in(self.client().post(self.path, review))

    def check_admits(self, review: bytes) -> None:
        answer = self.ask(review)
        require(admitted(answer), f"{self.name} refused a good Pod: {answer}")

    def violated(self, review: bytes, policies: list[str]) -> set[str]:
        """Those of `policies` that its denial names."""
        answer = self.ask(review)
        message = "" if answer["allowed"] else answer["status"]["message"]
        return set(re.findall(r"([a-z0-9.-]+): ", message)) & set(policies)

    def refusals(self) -> float:
        """Reviews so far that it did not admit, if it counts them."""
        return 0


@dataclass
class Usher(Server):
    admin_port: int

    def metric(self, name: str, *labels: str) -> float:
        return Client(self.admin_port).metric(name, *labels)

    def refusals(self) -> float:
        outcomes = ["denied", "not_now", "failed_open", "error"]
        return sum(
            self.metric("usher_reviews_total", f'outcome="{o}"') for o in outcomes
        )


def start_usher(
    run: Run, policies: list[Json], *flags: str, name: str = "Usher", port: int = 0
) -> Usher:
    port, admin, certificate = port or free_port(), free_port(), run.certificate
    if policies:
        flags += (f"--policies={run.box.write('policies.yaml', documents(policies))}",)
    process = run.box.start(
        str(run.usher),
        "serve",
        f"--listen=127.0.0.1:{port}",
        f"--admin-listen=127.0.0.1:{admin}",
        f"--tls-cert={certificate.path}",
        f"--tls-key={certificate.key}",
        "--shutdown-delay=0s",
        *flags,
    )
    process.until("Usher", lambda: Client(admin).get("/readyz").status == 200)
    return Usher(name, process, port, "/validate", certificate.trust, admin)


def start_floor(run: Run) -> Server:
    port, folder, certificate = free_port(), run.box.path("nginx"), run.certificate
    folder.mkdir()
    config = NGINX.format(
        folder=folder, port=port, certificate=certificate.path, key=certificate.key
    )
    path = run.box.write("nginx.conf", config)
    process = run.box.start("nginx", "-e", "stderr", "-p", str(folder), "-c", str(path))
    floor = Server("Floor (nginx)", process, port, "/validate", certificate.trust)
    process.until("nginx", lambda: floor.client().get("/").status == 200)
    return floor


def start_opa(run: Run, rego: list[Path], *flags: str) -> Server:
    port, certificate = free_port(), run.certificate
    process = run.box.start(
        "opa",
        *("run", "--server", "--skip-version-check", "--log-level=error"),
        f"--addr=127.0.0.1:{port}",
        f"--tls-cert-file={certificate.path}",
        f"--tls-private-key-file={certificate.key}",
        *flags,
        *map(str, rego),
    )
    opa = Server("OPA", process, port, "/", certificate.trust)
    process.until("OPA", lambda: opa.client().get("/health").status == 200)
    return opa
