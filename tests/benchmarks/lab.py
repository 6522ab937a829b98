"""The server's and the contenders' processes, and samples taken from them in turn."""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import certifi
import trustme

from .jobs import MODELS
from .replies import expected_bytes, expected_result

PI_DIR = os.environ.get("ANYIO_EVENTS_PI_DIR")
HAS_PI = bool(PI_DIR and shutil.which("node") and Path(PI_DIR, "node_modules/@earendil-works/pi-ai").is_dir())

OURS, TRIO, FLOOR = "anyio-events", "anyio-events, trio", "floor"
SDK, SDK_DEFAULT, SDK_SYNC, HELPER = "SDK", "SDK, own HTTP client", "SDK, sync", "SDK's helper"
PYDANTIC, BAML, PI = "pydantic-ai", "BAML", "pi-ai"


def module(name, *arguments):
    return [sys.executable, "-m", f"{__package__}.{name}", *arguments]


COMMANDS = {
    OURS: module("worker", "interfaces", "asyncio"),
    TRIO: module("worker", "interfaces", "trio"),
    FLOOR: module("worker", "floor", "asyncio"),
    SDK: module("worker", "sdk", "aiohttp"),
    SDK_DEFAULT: module("worker", "sdk", "default"),
    SDK_SYNC: module("worker", "sdk", "sync"),
    HELPER: module("worker", "sdk_helper", "aiohttp"),
    BAML: module("worker", "baml", "asyncio"),
    PYDANTIC: module("worker", "pydantic_ai", "aiohttp"),
    PI: ["node", str(Path(__file__).parent / "contenders/pi.mjs")],
}


class Timing(NamedTuple):
    """Medians, in seconds."""

    cpu: float
    wall: float


class Lab:
    """Its processes start on first use, and end with ``stack``."""

    def __init__(self, stack, quick):
        self._quick = quick
        self._stack = stack
        self._workers = {}
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        authority, certificate, trusted = trustme.CA(), self._folder / "server.pem", self._folder / "trusted.pem"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
        # With the usual authorities, since loading them is part of starting up.
        trusted.write_bytes(Path(certifi.where()).read_bytes() + authority.cert_pem.bytes())
        # No keys, proxies or profiles of the user's reach a contender.
        self._environment = {
            **{name: os.environ[name] for name in ("PATH", "PYTHONPATH", "ANYIO_EVENTS_PI_DIR") if name in os.environ},
            "HOME": str(self._folder),
            "SSL_CERT_FILE": str(trusted),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        server = stack.enter_context(self.start_module("server", str(certificate)))
        self._ports = [int(server.stdout.readline()) for _ in range(2)]

    def start(self, command):
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8", env=self._environment
        )

    def start_module(self, name, *arguments):
        return self.start(module(name, *arguments))

    def url(self, job):
        return f"{'https' if job.tls else 'http'}://127.0.0.1:{self._ports[job.tls]}/{job.api}"

    def time(self, entries, *, repeats=7):
        """``entries`` has, by label, a contender and its job. Returns the timing of each, and checks every result.

        They take turns, ``repeats`` times. One that is slow drops out when it has had its time.
        """
        repeats, seconds = (min(repeats, 3), 0.3) if self._quick else (repeats, 2.0)
        entries = {label: (name, job) for label, (name, job) in entries.items() if name != PI or HAS_PI}
        expected = {
            label: expected_bytes(job) if name == FLOOR else list(expected_result(job))
            for label, (name, job) in entries.items()
        }
        samples = {label: [] for label in entries}
        for _ in range(repeats):
            for label, taken in samples.items():
                if sum(timing.wall for timing in taken) < seconds:
                    taken.append(self._sample(*entries[label], expected[label]))
        return {label: Timing(*map(statistics.median, zip(*taken, strict=True))) for label, taken in samples.items()}

    def _sample(self, name, job, expected):
        if name not in self._workers:
            self._workers[name] = self._stack.enter_context(self.start(COMMANDS[name]))
        worker = self._workers[name]
        for_node = {"name": MODELS[job.api], "prompt": job.prompt, "warmUpPrompt": job.warm_up_prompt}
        print(json.dumps({"job": job._replace(url=self.url(job))._asdict(), **for_node}), file=worker.stdin, flush=True)
        if not (line := worker.stdout.readline()):
            del self._workers[name]
            raise RuntimeError(f"{name} failed on {job}")
        sample = json.loads(line)
        if [*map(json.loads, sample["distinct"])] != [expected] or sample["count"] != job.count * job.streams:
            raise RuntimeError(f"{name} got a wrong result on {job}: {sample['distinct']!s:.300}")
        return Timing(sample["cpu"], sample["wall"])


@contextmanager
def open_lab(quick):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ExitStack() as stack:
        yield Lab(stack, quick)
