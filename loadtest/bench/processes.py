"""Starts programs, reads their costs from /proc, and ends them."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / ".tools" / "bin"
_ports_given: set[int] = set()


class Failure(Exception):
    """A verdict is wrong, or a part cannot run."""


def require(holds: bool, problem: str) -> None:
    if not holds:
        raise Failure(problem)


def program(name: str) -> str:
    found = shutil.which(name) or shutil.which(name, path=TOOLS)
    if not found:
        raise Failure(f"{name} is neither on PATH nor in {TOOLS}")
    return found


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


class Process:
    def __init__(self, command: list[str], env: dict[str, str], log: Path) -> None:
        self.name, self.log = Path(command[0]).name, log
        with log.open("wb") as out:
            self.child = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=out
            )

    def stop(self, patience: float = 5) -> None:
        self.child.terminate()
        try:
            self.child.wait(patience)
        except subprocess.TimeoutExpired:
            self.child.kill()
            self.child.wait()

    def failure(self, problem: str) -> Failure:
        tail = self.log.read_text(errors="replace")[-2000:]
        return Failure(f"{problem}\nThe log of {self.name} ends:\n{tail}")

    def check_running(self) -> None:
        if self.child.poll() is not None:
            raise self.failure(f"{self.name} exited with {self.child.returncode}")

    def until(self, what: str, holds: Callable[[], bool], seconds: float = 90) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.check_running()
            try:
                if holds():
                    return
            except OSError:
                pass
            time.sleep(0.1)
        raise self.failure(f"gave up waiting for {what}")

    def _stats(self) -> dict[Path, list[str]]:
        """The stat fields after the name, for the process and its children."""
        self.check_running()
        pid, found = str(self.child.pid), {}
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                fields = (folder / "stat").read_text().rpartition(")")[2].split()
            except OSError:
                continue
            if pid in (folder.name, fields[1]):
                found[folder] = fields
        return found

    def cpu_seconds(self) -> float:
        ticks = sum(int(stat[11]) + int(stat[12]) for stat in self._stats().values())
        return ticks / os.sysconf("SC_CLK_TCK")

    def _mib(self, field: str) -> float:
        return sum(
            int(line.split()[1]) / 1024
            for folder in self._stats()
            for line in (folder / "status").read_text().splitlines()
            if line.startswith(field)
        )

    def peak_mib(self) -> float:
        return self._mib("VmHWM:")

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.child.pid}/fd"))

    def anonymous_mib(self) -> float:
        """Without the pages of its files, which the kernel takes back as it likes."""
        return self._mib("RssAnon:")

    def resident_mib(self) -> float:
        return self._mib("VmRSS:")


class Sandbox(ExitStack):
    """A temporary folder and the processes that use it, which end together."""

    def __init__(self) -> None:
        super().__init__()
        folder = self.enter_context(tempfile.TemporaryDirectory(prefix="usher-bench-"))
        self.folder, self._serial = Path(folder), 0
        # Not the caller's environment: it may name a real cluster, a proxy or flags.
        self.env = {"PATH": os.environ.get("PATH", ""), "HOME": folder}

    def path(self, name: str) -> Path:
        self._serial += 1
        return self.folder / f"{self._serial}-{name}"

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.path(name)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def start(self, name: str, *args: str, patience: float = 5, **env: str) -> Process:
        process = Process([program(name), *args], self.env | env, self.path("log"))
        self.callback(process.stop, patience)
        return process

    def output(self, name: str, *args: str, **env: str) -> str:
        try:
            ran = subprocess.run(
                [program(name), *args],
                env=self.env | env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=120,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise Failure(f"{name} did not finish") from error
        require(ran.returncode == 0, f"{name} failed: {ran.stderr[-2000:]}")
        return ran.stdout
