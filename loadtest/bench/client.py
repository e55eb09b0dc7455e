"""A blocking HTTP/1.1 client for loopback, with one kept connection."""

import http.client
import json
import ssl
import time
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    ms: float

    def json(self) -> Json:
        value: Json = json.loads(self.body)
        return value

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.body[:600].decode(errors='replace')}"


class Client:
    def __init__(
        self, port: int, tls: ssl.SSLContext | None = None, token: str = ""
    ) -> None:
        self.connection = (
            http.client.HTTPSConnection("127.0.0.1", port, timeout=60, context=tls)
            if tls
            else http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        )
        self.headers = {"Content-Type": "application/json"}
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def send(self, method: str, path: str, body: bytes | None = None) -> Reply:
        start = time.perf_counter()
        try:
            self.connection.request(method, path, body, self.headers)
            response = self.connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            raise ConnectionError(f"{method} {path}: {error!r}") from error
        return Reply(response.status, content, (time.perf_counter() - start) * 1000)

    def get(self, path: str) -> Reply:
        return self.send("GET", path)

    def post(self, path: str, body: bytes) -> Reply:
        return self.send("POST", path, body)

    def metric(self, name: str, *labels: str) -> float:
        """The sum of the series that have all of `labels`, each as key="value"."""
        return sum(
            float(line.rpartition(" ")[2])
            for line in self.get("/metrics").body.decode().splitlines()
            if line.startswith((name + "{", name + " "))
            and all(label in line for label in labels)
        )
