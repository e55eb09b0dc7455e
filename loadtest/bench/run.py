"""What every part is given."""

import ssl
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from processes import Sandbox
from workload import Workload

T = TypeVar("T")


@dataclass(frozen=True)
class Certificate:
    path: Path
    key: Path
    trust: ssl.SSLContext


@dataclass
class Run:
    box: Sandbox
    usher: Path
    baseline: Path | None
    workload: Workload
    quick: bool
    svg: Path | None

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    @cached_property
    def certificate(self) -> Certificate:
        """Self-signed, and shared so that no contender has cheaper handshakes."""
        # OPA watches this folder, and would wake for each line that h2load logs there.
        folder = self.box.path("certificate")
        folder.mkdir()
        path, key = folder / "tls.crt", folder / "tls.key"
        self.box.output(
            "openssl",
            *("req", "-x509", "-nodes", "-days", "2", "-subj", "/CN=bench"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-addext", "subjectAltName=IP:127.0.0.1,IP:0.0.0.0"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-out", str(path), "-keyout", str(key)),
        )
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trust.minimum_version = ssl.TLSVersion.TLSv1_3
        trust.load_verify_locations(path)
        return Certificate(path, key, trust)
