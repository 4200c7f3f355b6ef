"""The processes of scripts/benchmark.py: a server and a client, each on cores of its own."""

import http.client
import json
import os
import resource
import signal
import ssl
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ALL_CORES = sorted(os.sched_getaffinity(0))
CLIENT_CORE, SERVER_CORE = ALL_CORES[:1], ALL_CORES[1:2]
LONGEST_RUN_S = 900
MOST_KIBIBYTES = 8 << 20

Command = Sequence[str | Path]
Cores = Sequence[int]


@dataclass
class Cost:
    """Of a whole process."""

    seconds: float
    cpu_s: float
    megabytes: float


@dataclass
class Server:
    url: str
    certificate: Path | None

    @property
    def address(self) -> str:
        return self.url.split("://")[1]

    def connect(self) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(self.address, timeout=60)
        if self.certificate:
            trust = ssl.create_default_context(cafile=self.certificate)
            connection = http.client.HTTPSConnection(self.address, timeout=60, context=trust)
        connection.connect()
        return connection

    def truth(self) -> list[dict[str, Any]]:
        """The requests that have ended since the last call."""
        connection = self.connect()
        connection.request("GET", "/truth")
        requests: list[dict[str, Any]] = json.load(connection.getresponse())["requests"]
        connection.close()
        return requests


@contextmanager
def running(command: Command, cores: Cores) -> Iterator[subprocess.Popen[str]]:
    """It is ended on the way out, with its children."""

    def confine() -> None:
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        os.sched_setaffinity(0, cores)

    process = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        preexec_fn=confine,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def first_line(process: subprocess.Popen[str]) -> str:
    assert process.stdout
    line = process.stdout.readline().strip()
    if not line:
        raise SystemExit(f"{process.args!r} did not start; run it by hand to see why")
    return line


@contextmanager
def serving(
    program: Path, flags: str, certificate: Path | None = None, cores: Cores = SERVER_CORE
) -> Iterator[Server]:
    tls: Command = ["--tls", certificate] if certificate else []
    with running([program, *flags.split(), *tls], cores) as process:
        yield Server(first_line(process), certificate)


def cpu_by_thread(command: Command, cores: Cores) -> dict[str, float]:
    """Runs loadline, and returns the CPU seconds that its threads took while it had a load thread.

    Threads of one name are added up.
    """
    by_id: dict[str, tuple[str, float]] = {}
    main_before_load = 0.0
    with running(command, cores) as process:
        deadline = time.monotonic() + LONGEST_RUN_S
        while process.poll() is None and time.monotonic() < deadline:
            sample = {}
            # A thread may end while its files are read.
            with suppress(OSError):
                for task in Path(f"/proc/{process.pid}/task").iterdir():
                    is_main = task.name == str(process.pid)
                    name = "main" if is_main else (task / "comm").read_text().strip()
                    sample[task.name] = name, int((task / "schedstat").read_text().split()[0]) / 1e9
            if any(name == "load" for name, _ in sample.values()):
                if not by_id:
                    _, main_before_load = sample[str(process.pid)]
                by_id |= sample
            time.sleep(0.05)
        if process.returncode != 0:
            raise SystemExit(f"{' '.join(map(str, command))} failed; run it by hand to see why")
    by_name: dict[str, float] = defaultdict(float, main=-main_before_load)
    for name, seconds in by_id.values():
        by_name[name] += seconds
    return by_name


def cost_of(command: Command, cores: Cores = CLIENT_CORE) -> Cost:
    """GNU time stands between, since a child's peak memory starts at its parent's."""
    with tempfile.NamedTemporaryFile("r") as figures, tempfile.NamedTemporaryFile("r") as log:
        timed = ["time", "--format", "%U %S %M", "--output", figures.name]
        logged = ["sh", "-c", f'ulimit -d {MOST_KIBIBYTES}; exec "$@" >"$0" 2>&1', log.name]
        began = time.monotonic()
        with running([*timed, *logged, *command], cores) as process:
            if process.wait(LONGEST_RUN_S) != 0:
                raise SystemExit(f"{' '.join(map(str, command))} failed:\n{log.read()}")
        user, system, kibibytes = map(float, figures.read().split())
    return Cost(time.monotonic() - began, user + system, kibibytes * 1024 / 1e6)
