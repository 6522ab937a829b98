"""Opening a long session, and appending to it, here and in pi's harness: ``python -m tests.benchmarks.sessions``.

Both open the same file, in the same run, and each time is the best of a few. Starting Python and Node isn't counted.
"""

import gc
import hashlib
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import anyio

from anyio_events import AssistantMessage, Cost, ToolCall, ToolResultMessage, Usage, UserMessage, to_json
from anyio_events.harness import Session
from tests.harness.pi import MISSING, SESSIONS, run_pi

SIZES = (10_000, 100_000)
REPEATS = 5
APPENDS = 200

PI = """
import { createHash } from "node:crypto";
const opening = [], whole = [], appends = [];
let digest;
for (let i = 0; i < input.repeats; i++) {
  gc();
  const start = performance.now();
  const session = await repo.open({ path: input.path });
  opening.push(performance.now() - start);
  const messages = pi.convertToLlm((await session.buildContext()).messages);
  whole.push(performance.now() - start);
  const hash = createHash("sha256");
  for (const m of messages) hash.update(`${m.role}:${m.content.map(block => block.text ?? block.id).join("")}\\n`);
  digest = hash.digest("hex");
}
const session = await repo.open({ path: input.path });
for (let i = 0; i < input.appends; i++) {
  const start = performance.now();
  await session.appendMessage({ role: "user", content: [{ type: "text", text: "One more." }], timestamp: 1 });
  appends.push(performance.now() - start);
}
console.log(JSON.stringify({ opening, whole, appends, digest }));
"""


def write_session(path, size):
    """Rounds of a question, a tool call, its result and an answer, with no compaction."""
    rng = random.Random(size)
    words = ["the", "stream", "ends", "with", "one", "event", "naïve", "file\n", '"quoted"', "result", "and", "keeps"]
    usage = Usage(1200, 80, 900, 0, Cost(0.0036, 0.0012, 0.00027, 0, 0.00507), final=True)
    origin = {"api": "anthropic-messages", "provider": "anthropic", "model": "claude-sonnet-4-6", "usage": usage}
    stamp = "2026-01-01T00:00:00.000Z"

    def text(most):
        return " ".join(rng.choices(words, k=rng.randint(3, most)))

    def message(n):
        call = ToolCall(f"call_{n // 4}", "read", {"path": f"src/{n}.py"})
        if n % 4 == 0:
            return UserMessage(text(30))
        if n % 4 == 1:
            return AssistantMessage([text(15), call], stop_reason="toolUse", **origin)
        return ToolResultMessage(call.id, "read", text(150)) if n % 4 == 2 else AssistantMessage(text(100), **origin)

    with path.open("w", encoding="utf-8") as file:
        print(json.dumps({"type": "session", "version": 3, "id": "s", "timestamp": stamp, "cwd": "/"}), file=file)
        for n in range(size):
            entry = {"type": "message", "id": f"{n:08x}", "parentId": f"{n - 1:08x}" if n else None, "timestamp": stamp}
            print(to_json({**entry, "message": message(n)}), file=file)


def digest_of(messages):
    lines = (
        f"{message.role}:{''.join(block.text if block.type == 'text' else block.id for block in message.content)}\n"
        for message in messages
    )
    return hashlib.sha256("".join(lines).encode()).hexdigest()


async def measure(path):
    def since(start):
        return (time.perf_counter() - start) * 1000

    result = {"opening": [], "whole": [], "appends": []}
    for _ in range(REPEATS):
        gc.collect()
        start = time.perf_counter()
        async with Session.open(path) as session:
            result["opening"].append(since(start))
            messages = session.messages()
            result["whole"].append(since(start))
        result["digest"] = digest_of(messages)
        del session, messages
    async with Session.open(path) as session:
        for _ in range(APPENDS):
            start = time.perf_counter()
            await session.append_message("One more.")
            result["appends"].append(since(start))
    return result


def main():
    if MISSING:
        sys.exit(f"This benchmark {MISSING}.")
    rows = (
        ("open", "opening", min),
        ("open and get the context", "whole", min),
        ("one append (ours with fsync, pi's without)", "appends", statistics.median),
    )
    print("| Entries | Step | anyio-events, ms | pi, ms | pi / ours |\n| --: | --- | --: | --: | --: |")
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            path, copy = Path(folder, "ours.jsonl"), Path(folder, "pi.jsonl")
            write_session(path, size)
            megabytes = copy.write_bytes(path.read_bytes()) / 1e6
            ours = anyio.run(measure, path)
            theirs = run_pi(SESSIONS + PI, path=copy, repeats=REPEATS, appends=APPENDS)
        if ours["digest"] != theirs["digest"]:
            sys.exit(f"The contexts differ at {size} entries.")
        for label, key, pick in rows:
            mine, pis = pick(ours[key]), pick(theirs[key])
            print(f"| {size:,} ({megabytes:.0f} MB) | {label} | {mine:.2f} | {pis:.2f} | {pis / mine:.1f} |")


if __name__ == "__main__":
    main()
