"""How soon an abort takes effect, among 1,000 streams: ``python -m tests.benchmarks.aborts BACKEND URL RATE``.

The server's times are comparable with ours, since the monotonic clock is the whole machine's.
"""

import json
import statistics
import sys
import time

import anyio
import httpx

from anyio_events import Client

from .contenders.ours import SETTINGS, model_of
from .jobs import ANTHROPIC, Job

OPEN = 1000
ABORTED = 200
_BETWEEN_ABORTS = 0.01


async def measure(url, rate):
    job = Job(ANTHROPIC, "text", 60 * rate, rate=rate, url=url)
    streams, aborted, ended = {}, {}, {}

    async def read(tag, *, task_status):
        async with client.stream(model_of(job), job.prompt + tag, **SETTINGS) as streams[tag]:
            async for event in streams[tag]:
                if event.type == "text_start":
                    task_status.started()
            ended[tag] = time.monotonic()
        if (message := streams[tag].result_nowait()).stop_reason != "aborted":
            raise RuntimeError(f"a stream ended before its abort: {message.error_message or message.stop_reason}")

    async def abort(tag, delay):
        await anyio.sleep(delay)
        aborted[tag] = time.monotonic()
        streams[tag].abort()

    async with Client() as client, anyio.create_task_group() as readers:
        async with anyio.create_task_group() as starting:
            for number in range(OPEN + ABORTED):
                starting.start_soon(readers.start, read, str(number))
        async with anyio.create_task_group() as aborting:
            for number in range(ABORTED):
                aborting.start_soon(abort, str(number), 1 + number * _BETWEEN_ABORTS)
        await anyio.sleep(0.5)
        for events in streams.values():
            events.abort()
    closed = httpx.get(url.removesuffix(job.api) + "closes").json()
    return {**_percentiles("terminal event", aborted, ended), **_percentiles("server sees close", aborted, closed)}


def _percentiles(name, starts, ends):
    cuts = statistics.quantiles([(ends[tag] - start) * 1000 for tag, start in starts.items()], n=100)
    return {f"{name}, p50": cuts[49], f"{name}, p99": cuts[98]}


def aborts(lab, report):
    """From abort() to the terminal event, and to the server seeing the close."""
    rows = {}
    for rate in (5, 50):
        for backend in ("asyncio", "trio"):
            with lab.start_module("aborts", backend, lab.url(Job(ANTHROPIC, "text", 0)), str(rate)) as process:
                rows[f"{rate} deltas a second, {backend}"] = json.load(process.stdout)
    report.table(f"After abort(), with {OPEN:,} other streams open: ms", rows)


if __name__ == "__main__":
    print(json.dumps(anyio.run(measure, sys.argv[2], int(sys.argv[3]), backend=sys.argv[1])))
