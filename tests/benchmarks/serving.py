"""Serving chats at 50 deltas a second: ``python -m tests.benchmarks.serving [NAME ...]``. It prints a Markdown table.

This process is both the model and the browsers, and a uvicorn worker stands between them. Each delta holds the time at
which it was sent, which gives its delay. A step sends for some seconds, and ends only once every delta has arrived.
The worker's CPU, over all its threads, is divided by that count. The CPU of PostgreSQL and Valkey isn't counted.

A worker that falls behind handles many deltas at once, which makes each cheaper. That favours the peer at 100 chats.
A worker *holds* a number of chats if 99% of the deltas arrive within a quarter of a second.
"""

import asyncio
import json
import re
import resource
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import NamedTuple

import httpx

from tests.services import Server, postgres, valkey

RATE = 50
SLOTS = 20  # a millisecond each, so that the chats don't all get their deltas at once
SECONDS = 3
SAMPLES = 5  # steps at each measured size, of which the median counts
MEASURED = (100, 300)
MORE = (500, 750, 1000, 1500, 2000)
HOLDS_WITHIN = 0.25
STOPS = 20
PATIENCE = 180

PEER, RELAY = "pydantic-ai", "relay"
LABELS = {
    PEER: "pydantic-ai's `VercelAIAdapter`",
    RELAY: "`EventStreamResponse` (target 5x)",
    "sqlite": "`ChatApp`, SQLite (target 3x)",
    "postgres": "`ChatApp`, PostgreSQL (target 3x)",
    "valkey": "`ChatApp`, PostgreSQL and Valkey (target 3x)",
}

_STAMP = re.compile(rb"@(\d+);")
_CHUNK = b'data: {"id":"c","object":"chat.completion.chunk","created":1,"model":"gpt-4.1","choices":[{"index":0,'
_CHUNK += b'"delta":{"content":"@%d;"},"finish_reason":null}]}\n\n'


class Worker(Server):
    def __init__(self, folder, *arguments):
        super().__init__(folder, cwd=Path(__file__).parents[2])
        self._arguments = arguments

    def command(self):
        return [sys.executable, "-m", f"{__package__}.serving_worker", str(self.port), *self._arguments]


class Reply(asyncio.Protocol):
    """The model's side of one chat."""

    def __init__(self, replies):
        self._replies, self._answered = replies, False

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        if not self._answered:
            self._answered = True
            self.transport.write(
                b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
            )
            self._replies.append(self)


class Reader(asyncio.Protocol):
    """A browser's side of one chat."""

    def __init__(self, request):
        self._request, self._rest = request, b""
        self.delays = []
        self.accepted, self.stopped = asyncio.Future(), asyncio.Future()

    def connection_made(self, transport):
        self.transport = transport
        transport.write(self._request)

    def data_received(self, data):
        if not self.accepted.done():
            self.accepted.set_result(data)
        whole, _, self._rest = (self._rest + data).rpartition(b"\n")
        now = time.monotonic_ns()
        self.delays += [now - int(stamp) for stamp in _STAMP.findall(whole)]
        if b'"type":"abort"' in whole:
            self.stopped.set_result(time.monotonic())


class Step(NamedTuple):
    cpu: float  # seconds for each delta
    p99: float
    kept_the_rate: bool


class Load:
    """The chats of one worker."""

    def __init__(self, http):
        self.http, self.replies, self.readers = http, [], []

    async def read(self, worker, method, path, body=b""):
        head = f"{method} {path} HTTP/1.1\r\nhost: x\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
        reader = Reader(head.encode() + b"\r\n\r\n" + body)
        await asyncio.get_running_loop().create_connection(lambda: reader, "127.0.0.1", worker.port)
        answer = await reader.accepted
        assert answer.startswith(b"HTTP/1.1 200"), answer
        return reader

    async def grow_to(self, worker, chats):
        message = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}
        while (first := len(self.readers)) < chats:
            bodies = [
                json.dumps({"id": f"c{number}", "trigger": "submit-message", "messages": [message]}).encode()
                for number in range(first, min(chats, first + 50))
            ]
            self.readers += await asyncio.gather(*(self.read(worker, "POST", "/chat/", body) for body in bodies))
            await until(lambda: len(self.replies) == len(self.readers))
        await self.step(worker, 0.1)  # so that each reply has begun

    async def send(self, seconds):
        """Tells whether this process kept the rate."""
        start, ticks = time.monotonic(), round(seconds * RATE) * SLOTS
        for tick in range(ticks):
            await asyncio.sleep(max(0, start + tick / RATE / SLOTS - time.monotonic()))
            event = _CHUNK % time.monotonic_ns()
            chunk = b"%x\r\n%b\r\n" % (len(event), event)
            for reply in self.replies[tick % SLOTS :: SLOTS]:
                if not reply.transport.is_closing():
                    reply.transport.write(chunk)
        return time.monotonic() - start < seconds * 1.1

    async def step(self, worker, seconds, readers=None):
        readers, url = readers or self.readers, f"http://127.0.0.1:{worker.port}/cpu"
        for reader in readers:
            reader.delays.clear()
        before = (await self.http.get(url)).json()
        kept_the_rate = await self.send(seconds)
        await until(lambda: all(len(reader.delays) == round(seconds * RATE) for reader in readers))
        cpu = (await self.http.get(url)).json() - before
        delays = [delay / 1e9 for reader in readers for delay in reader.delays]
        return Step(cpu / len(delays), statistics.quantiles(delays, n=100)[-1], kept_the_rate)

    async def elsewhere(self, first, second):
        """The delay of followers on the second worker, and the longest that a Stop there takes, while all stream."""
        paths = [f"/chat/c{number}" for number in range(len(self.readers))]
        followers = [await self.read(second, "GET", f"{path}/stream") for path in paths]
        await until(lambda: all(len(each.delays) >= SECONDS * RATE for each in followers))
        await asyncio.sleep(0.2)
        delay = (await self.step(first, SECONDS, followers)).p99
        sending, stops = asyncio.create_task(self.send(PATIENCE)), []
        for path, reader in zip(paths[:STOPS], self.readers, strict=False):
            asked = time.monotonic()
            await self.http.post(f"http://127.0.0.1:{second.port}{path}/stop")
            stops.append(await reader.stopped - asked)
        sending.cancel()
        return delay, max(stops)


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def loaded(folder, kind, *stores, workers=1):
    async with httpx.AsyncClient(timeout=PATIENCE, trust_env=False) as http:
        load = Load(http)
        model = await asyncio.get_running_loop().create_server(lambda: Reply(load.replies), "127.0.0.1", backlog=4096)
        upstream = f"http://127.0.0.1:{model.sockets[0].getsockname()[1]}/v1"
        with closing(model), ExitStack() as stack:
            yield load, *(stack.enter_context(Worker(folder, kind, upstream, *stores)) for _ in range(workers))
        for each in (*load.replies, *load.readers):
            each.transport.abort()


async def steps_beside_the_peer(load, worker, chats, folder):
    """The median step, and the median of the peer's CPU over ours. They take turns, as the machine's speed drifts."""
    ours, ratios = [], []
    async with loaded(folder, PEER) as (peers_load, peer):
        await peers_load.grow_to(peer, chats)
        for _ in range(SAMPLES):
            theirs = await peers_load.step(peer, seconds_for_the_peer(chats))
            ours.append(await load.step(worker, SECONDS))
            ratios.append(theirs.cpu / ours[-1].cpu)
    return Step(*map(statistics.median_low, zip(*ours, strict=True))), statistics.median(ratios)


def seconds_for_the_peer(chats):
    """It falls behind, and with more chats it would need long to catch up with a whole step."""
    return 1 if chats > MEASURED[0] else SECONDS


async def one_worker(folder, kind, *stores):
    """The steps and the ratios to the peer at the measured sizes, and how many chats the worker holds."""
    steps, ratios, held = {}, {}, f"under {MEASURED[0]}"
    async with loaded(folder, kind, *stores) as (load, worker):
        for chats in (*MEASURED, *MORE):
            await load.grow_to(worker, chats)
            if kind != PEER and chats in MEASURED:
                steps[chats], ratios[chats] = await steps_beside_the_peer(load, worker, chats, folder)
            else:
                steps[chats] = await load.step(worker, seconds_for_the_peer(chats) if kind == PEER else SECONDS)
            step = steps[chats]
            if step.p99 < HOLDS_WITHIN and step.kept_the_rate:
                held = f"{chats:,}" + " or more" * (chats == MORE[-1])
            elif chats >= MEASURED[-1]:
                return steps, ratios, held + " or more" * (step.p99 < HOLDS_WITHIN)  # This process was the limit.
    return steps, ratios, held


async def two_workers(folder, *stores):
    async with loaded(folder, "chat-app", *stores, workers=2) as (load, first, second):
        await load.grow_to(first, MEASURED[0])
        await load.step(first, SECONDS)
        return await load.elsewhere(first, second)


def new_stores(name, folder, stack):
    if name == "sqlite":
        return [f"sqlite:///{tempfile.mkdtemp(dir=folder)}/chats.db"]
    database = stack.enter_context(postgres()).new_database()
    return [database, *([stack.enter_context(valkey()).url] if name == "valkey" else [])]


async def measure(name, folder):
    if name in (PEER, RELAY):
        return *await one_worker(folder, name), ()
    with ExitStack() as stack:
        alone = await one_worker(folder, "chat-app", *new_stores(name, folder, stack))
    with ExitStack() as stack:
        return *alone, await two_workers(folder, *new_stores(name, folder, stack))


def milliseconds(seconds):
    return f"{seconds * 1000:,.0f} ms"


def main(names):
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(limit, 10_000), limit))
    columns = [f"CPU a delta, {chats} chats" for chats in MEASURED] + ["p99 delay, 100 / 300 chats"]
    columns += ["p99 delay on another worker (target 50 ms)", "Slowest Stop from there (target 250 ms)", "Chats held"]
    print("| Worker |", " | ".join(columns), "|\n|" + " --- |" * (len(columns) + 1))
    for name in names or LABELS:
        with tempfile.TemporaryDirectory() as folder:
            steps, ratios, held, across = asyncio.run(measure(name, Path(folder)))
        cells = [
            f"{steps[chats].cpu * 1e6:.0f} µs" + (f", {ratios[chats]:.1f}x" if ratios else "") for chats in MEASURED
        ]
        cells.append(" / ".join(milliseconds(steps[chats].p99) for chats in MEASURED))
        print(
            f"| {LABELS[name]} |",
            " | ".join([*cells, *(map(milliseconds, across) if across else ["", ""]), held]),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
