"""From the start of a process to its first event."""

import compileall
import statistics
import sys
import time
from pathlib import Path

from .jobs import ANTHROPIC, CHAT, MODELS, Job
from .lab import OURS, SDK, TRIO
from .replies import expected_result
from .report import Target

_PROGRAM = str(Path(__file__).parent / "contenders/first_event.py")
_CONTENDERS = {OURS: "asyncio", TRIO: "trio", SDK: "sdk"}
_REPEATS = 5


def _first_event(lab, job, contender):
    start = time.perf_counter()
    # -P keeps the program's folder, with its pydantic_ai.py, off the path.
    with lab.start([sys.executable, "-P", _PROGRAM, contender, lab.url(job), MODELS[job.api], job.prompt]) as process:
        line = process.stdout.readline()
        seconds = time.perf_counter() - start
    text, _, kibibytes = line.partition(" ")
    if text != expected_result(job).text or process.returncode:
        raise RuntimeError(f"{contender} got a wrong result on {job}: {line!r}")
    return seconds * 1000, int(kibibytes) / 1024


def startup(lab, report):
    """Time and peak memory at the first event, over TLS, beside the vendor's SDK."""
    # pip compiles what it installs, such as the SDKs, but not a checkout.
    for package in ("anyio_events", "providers"):
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=1)
    rows = {}
    for label, api in (("Anthropic", ANTHROPIC), ("Chat Completions", CHAT)):
        job = Job(api, "text", 1, tls=True)
        rounds = [[_first_event(lab, job, each) for each in _CONTENDERS.values()] for _ in range(_REPEATS)]
        times, memory = rows[f"{label}, ms"], rows[f"{label}, MiB"] = {}, {}
        for name, samples in zip(_CONTENDERS, zip(*rounds, strict=True), strict=True):
            times[name], memory[name] = map(statistics.median, zip(*samples, strict=True))
        report.bars[f"Process start to first event: {label}"] = ratio = times[SDK] / times[OURS]
        report.check(Target("Process start to first event", 4), label, ratio)
        report.check(Target("Our peak memory by then, over the SDK's", 2 / 3, True), label, memory[OURS] / memory[SDK])
        report.check_trio(f"Process start to first event, {label}", times)
    report.table("Start to first event", rows)
