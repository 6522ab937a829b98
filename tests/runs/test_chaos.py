"""Three workers behind nginx, with everything going wrong at random. Run it with ``pytest -m slow -s``.

``ANYIO_EVENTS_CHAOS_RUNS`` makes it smaller. Signals go only to the processes that it starts.
"""

import itertools
import json
import os
import random
import shutil
import signal
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

import anyio
import httpx
import pytest
from anyio import to_thread

from tests.services import Server, postgres, valkey

pytestmark = [pytest.mark.anyio, pytest.mark.slow, pytest.mark.timeout(3600)]

LEASE = 3
CLIENTS = 24
PATIENCE = 120  # seconds for one step of a client. A chat that stayed locked, or a stream that hung, would outlast it.
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream workers {{ {workers} }}
    server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://workers; proxy_http_version 1.1; }} }}
}}
"""


class Worker(Server):
    def command(self):
        serve = ["-m", "uvicorn", "tests.runs.chaos_app:app", "--log-level=warning", "--ws=none"]
        return [sys.executable, *serve, "--host=127.0.0.1", f"--port={self.port}"]


class Nginx(Server):
    workers = ()

    def command(self):
        upstreams = " ".join(f"server 127.0.0.1:{worker.port} max_fails=0;" for worker in self.workers)
        (self.folder / "nginx.conf").write_text(NGINX.format(workers=upstreams, port=self.port))
        return ["nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]


class Clients:
    """They use chats as impatient people do, and check every stream as they read it."""

    def __init__(self, http, rng, runs):
        self.http, self.rng, self.wanted = http, rng, runs
        self.counts = Counter()
        self.endings = {}  # by run
        self.events = defaultdict(dict)  # by run and number: what the first follower got there
        self.texts = defaultdict(set)  # by chat: what was seen of each reply, and each tool's result
        self.prompts = defaultdict(list)
        self._names = itertools.count()

    async def use_chats(self):
        while len(self.endings) < self.wanted:
            chat = f"chat-{next(self._names)}"
            for _ in range(4):
                with anyio.fail_after(PATIENCE):
                    await self.turn(chat)

    async def turn(self, chat):
        rng = self.rng
        prompt = f"{rng.choice(['refund', 'say', 'say'])} {next(self._names)}"
        self.prompts[chat].append(prompt)
        body, awaiting = {"id": chat, "message": prompt, "messageId": prompt}, []
        async with anyio.create_task_group() as group:
            for chance, name, act in (
                (0.1, "double sends", self.send),
                (0.3, "tabs", self.tab),
                (0.1, "stops", self.stop),
            ):
                if rng.random() < chance:
                    self.counts[name] += 1
                    group.start_soon(act, chat, body)
            awaiting += (await self.send(chat, body)).get("awaiting", [])
        if awaiting:
            self.counts["double approvals"] += 1
            body = {"id": chat, "decisions": [{"type": "approve", "toolCallId": call["id"]} for call in awaiting]}
            async with anyio.create_task_group() as group:
                for _ in range(2):
                    group.start_soon(self.send, chat, body)

    async def send(self, chat, body):
        while True:
            if isinstance(outcome := await self.follow(chat, body), dict):
                return outcome
            if outcome == 409 and "decisions" in body:  # The other click came first.
                return {}
            await anyio.sleep(0.2)

    async def tab(self, chat, _):
        await anyio.sleep(self.rng.random() * 0.4)
        await self.follow(chat, None)

    async def stop(self, chat, _):
        await anyio.sleep(self.rng.random() * 0.4)
        try:
            assert (await self.http.post(f"/{chat}/stop")).status_code in (204, 502, 503)
        except httpx.TransportError:
            self.counts["lost connections"] += 1

    async def follow(self, chat, body):
        """Read one run to its end, over any number of connections. If no event came, it returns the status."""
        seen, cursor, status = [], None, None
        while not (seen and seen[-1]["type"] == "agent_end"):
            if cursor or body is None:
                request = self.http.stream(
                    "GET", f"/{chat}/stream", headers={"last-event-id": cursor} if cursor else {}
                )
            else:
                request = self.http.stream("POST", "/", json=body)
            leave_after = self.rng.randrange(1, 20) if self.rng.random() < 0.15 else None
            made_up = []  # An ending with no ids counts only if all of it arrives.
            try:
                async with request as response:
                    status = response.status_code
                    assert status in ((200, 502, 503) if cursor else (200, 204, 409, 502, 503)), (chat, cursor, status)
                    async for event_id, event in frames(response):
                        assert not any(each["type"] == "agent_end" for each in [*seen[-1:], *made_up]), (chat, event)
                        if event_id is None:
                            made_up.append(event)
                            continue
                        self.check(event_id, cursor, event, len(seen) + 1)
                        seen.append(event)
                        cursor = event_id
                        if len(seen) == leave_after:
                            self.counts["disconnects"] += 1
                            break
            except httpx.TransportError:
                self.counts["lost connections"] += 1
                await anyio.sleep(0.05)
            if made_up and made_up[-1]["type"] == "agent_end":
                self.counts["endings without the store"] += 1
                seen.append(made_up[-1])
            elif not seen:
                return status
            elif status != 200:
                await anyio.sleep(0.2)
        self.note(chat, cursor, seen)
        return seen[-1]

    def check(self, event_id, previous, event, expected_number):
        run, _, number = event_id.partition(":")
        assert (int(number), run) == (expected_number, (previous or event_id).partition(":")[0])
        gist = event["type"], event.get("assistantMessageEvent", {}).get("delta"), event.get("reason")
        assert self.events[run].setdefault(number, gist) == gist

    def note(self, chat, cursor, seen):
        self.counts["followers"] += 1
        if cursor:
            self.endings.setdefault(cursor.partition(":")[0], seen[-1]["reason"])
        text = ""
        for event in seen:
            if event["type"] == "message_start":
                self.texts[chat].add(text)
                text = ""
            elif (update := event.get("assistantMessageEvent", {})).get("type") == "text_delta":
                text += update["delta"]
            elif event["type"] == "tool_execution_end" and not event["isError"]:
                self.texts[chat].add(event["result"]["content"][0]["text"])
        self.texts[chat].add(text)

    async def check_histories(self):
        with anyio.fail_after(PATIENCE):
            while (listed := await self.http.get("/")).is_error or any(chat["live"] for chat in listed.json()):
                await anyio.sleep(0.5)
        for chat, prompts in self.prompts.items():
            messages = (await self.http.get(f"/{chat}/messages")).json()
            stored = [(each["role"], "".join(part.get("text", "") for part in each["content"])) for each in messages]
            assert [text for role, text in stored if role == "user"] == prompts
            for text in self.texts[chat]:
                assert any(each.startswith(text) for _, each in stored), (chat, text, stored)


async def frames(response):
    event_id = None
    async for line in response.aiter_lines():
        if line.startswith("id: "):
            event_id = line[4:]
        elif line.startswith("data: "):
            yield event_id, json.loads(line[6:])
            event_id = None


async def break_things(workers, stores, rng, counts, done):
    async def restart(server):
        await to_thread.run_sync(server.stop)
        await anyio.sleep(rng.choice([0, 0.5, 1.5]) * LEASE)
        await to_thread.run_sync(server.start)

    async def freeze(worker):
        worker.process.send_signal(signal.SIGSTOP)
        await anyio.sleep(rng.choice([0.3, 1.5]) * LEASE)
        worker.process.send_signal(signal.SIGCONT)

    faults = [("kill -9", restart, workers), ("SIGSTOP", freeze, workers)] * 2
    faults += [(f"restarts of {name}", restart, [server]) for name, server in stores.items()]
    while True:
        for name, fault, servers in rng.sample(faults, len(faults)):
            with anyio.move_on_after(rng.uniform(1, 4)):
                await done.wait()
                return
            counts[name] += 1
            await fault(rng.choice(servers))


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(("setup", "runs"), [("postgres and valkey", 5000), ("postgres", 1000), ("sqlite", 1000)])
async def test_chaos(setup, runs, tmp_path):
    if not shutil.which("nginx"):
        pytest.skip("needs nginx")
    rng, started, ledger = random.Random(setup), time.monotonic(), tmp_path / "ledger"
    with ExitStack() as stack:
        stores, options = {}, {"database": f"sqlite:///{tmp_path}/chats.db", "lease": LEASE, "ledger": str(ledger)}
        for name, option, service in ("postgres", "database", postgres), ("valkey", "broker", valkey):
            if name in setup:
                stores[name] = stack.enter_context(service())
                options[option] = stores[name].url
        process = {"cwd": Path(__file__).parents[2], "env": os.environ | {"CHAOS": json.dumps(options)}}
        nginx = Nginx(tmp_path)
        nginx.workers = workers = [stack.enter_context(Worker(tmp_path, **process)) for _ in range(3)]
        stack.enter_context(nginx)

        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{nginx.port}", timeout=None, limits=limits) as http:
            clients = Clients(http, rng, int(os.environ.get("ANYIO_EVENTS_CHAOS_RUNS", runs)))
            async with anyio.create_task_group() as faults:
                faults.start_soon(break_things, workers, stores, rng, clients.counts, done := anyio.Event())
                async with anyio.create_task_group() as group:
                    for _ in range(CLIENTS):
                        group.start_soon(clients.use_chats)
                done.set()
            await clients.check_histories()

    refunds = Counter(ledger.read_text().split())
    assert set(refunds.values()) == {1}
    for worker in workers:
        assert "Traceback" not in (tmp_path / f"{worker.port}.log").read_text()
    endings = dict(Counter(clients.endings.values()))
    print(f"\n{setup}: {len(clients.endings)} runs in {time.monotonic() - started:.0f} s, which ended as {endings}")
    print(f"{len(refunds)} approved calls ran, each once; {dict(clients.counts)}")
