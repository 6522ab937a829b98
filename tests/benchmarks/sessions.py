"""Resuming a long session and appending to it: ``python -m tests.benchmarks.sessions``.

To resume is to open the session and get the messages for the model. Each time is the best of a few, and an append's is
the median. Ours is synced to the disk and pi's is not. Starting Python and Node isn't counted.
"""

import gc
import hashlib
import itertools
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import anyio
import pytest

from anyio_events.harness import Session
from anyio_events.harness.sql import Database
from tests.benchmarks.session_files import chat, coding, write_session
from tests.harness.pi import MISSING, SESSIONS, run_pi
from tests.services import postgres

SIZES = (1_000, 10_000)
REPEATS = 5
APPENDS = 50

PI = """
import { createHash } from "node:crypto";
const resumes = [], appends = [];
let messages, session;
for (let i = 0; i < input.repeats; i++) {
  gc();
  const start = performance.now();
  session = await repo.open({ path: input.path });
  messages = pi.convertToLlm((await session.buildContext()).messages);
  resumes.push(performance.now() - start);
}
const hash = createHash("sha256");
for (const m of messages) hash.update(`${m.role}:${m.content.map(b => b.text ?? b.thinking ?? b.id).join("")}\\n`);
for (let i = 0; i < input.appends; i++) {
  const start = performance.now();
  await session.appendMessage({ role: "user", content: [{ type: "text", text: "One more." }], timestamp: 1 });
  appends.push(performance.now() - start);
}
console.log(JSON.stringify({ resumes, appends, digest: hash.digest("hex") }));
"""


def digest_of(messages):
    field = {"text": "text", "thinking": "thinking", "toolCall": "id"}
    lines = (f"{each.role}:{''.join(getattr(b, field[b.type]) for b in each.content)}\n" for each in messages)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


async def measure(place):
    result = {"resumes": [], "appends": []}
    for _ in range(REPEATS):
        gc.collect()
        start = time.perf_counter()
        async with Session.open(place) as session:
            messages, _, _ = session.messages(), session.model, session.thinking_level  # all that pi's context has
            result["resumes"].append((time.perf_counter() - start) * 1000)
        result["digest"] = digest_of(messages)
        del session, messages
    async with Session.open(place) as session:
        for _ in range(APPENDS):
            start = time.perf_counter()
            await session.append_message("One more.")
            result["appends"].append((time.perf_counter() - start) * 1000)
    return result


async def in_database(url, path):
    async with Database(url) as database:
        async with (await Session.read(path)).fork(database.session("s")):
            pass
        return await measure(database.session("s"))


def figure(milliseconds):
    return f"{milliseconds:,.{(milliseconds < 100) + (milliseconds < 10)}f}"


def main():
    def copy_of(path):
        return shutil.copyfile(path, path.with_name("copy.jsonl"))

    contenders = {
        "File": lambda path: anyio.run(measure, copy_of(path)),
        "SQLite": lambda path: anyio.run(in_database, f"sqlite:///{path.with_suffix('.db')}", path),
    }
    with ExitStack() as stack:
        try:
            server = stack.enter_context(postgres())
            contenders["PostgreSQL, fsync off"] = lambda path: anyio.run(in_database, server.new_database(), path)
        except pytest.skip.Exception as missing:
            print(f"Going on without PostgreSQL: it {missing}.", file=sys.stderr)
        if not MISSING:
            options = {"repeats": REPEATS, "appends": APPENDS}
            contenders["pi 0.80's file"] = lambda path: run_pi(SESSIONS + PI, path=copy_of(path), **options)

        print(f"| Session: ms to resume / to append | {' | '.join(contenders)} |")
        print("| --- |" + " --: |" * len(contenders))
        for (kind, name), size in itertools.product([(chat, "chat"), (coding, "coding, compacted")], SIZES):
            with tempfile.TemporaryDirectory() as folder:
                write_session(path := Path(folder, "session.jsonl"), kind, size)
                cells = [f"{name}: {size:,} entries, {path.stat().st_size / 1e6:.3g} MB"]
                results = [contender(path) for contender in contenders.values()]
            if len({result["digest"] for result in results}) > 1:
                sys.exit("The contexts differ.")
            cells += [f"{figure(min(r['resumes']))} / {figure(statistics.median(r['appends']))}" for r in results]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
