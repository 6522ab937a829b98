"""Opening a long session, and appending to it, here and in pi's harness: ``python -m tests.benchmarks.sessions``.

They take turns at the same file, and each time is the best of all turns. Starting Python and Node isn't counted.
"""

import gc
import hashlib
import itertools
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import anyio

from anyio_events.harness import Session
from tests.benchmarks.session_files import chat, coding, write_session
from tests.harness.pi import MISSING, SESSIONS, run_pi

SIZES = (1_000, 10_000, 100_000)
TURNS = 5
APPENDS = 200
STEPS = {"opening": min, "whole": min, "appends": statistics.median}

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
  for (const m of messages) hash.update(`${m.role}:${m.content.map(b => b.text ?? b.thinking ?? b.id).join("")}\\n`);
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


def digest_of(messages):
    field = {"text": "text", "thinking": "thinking", "toolCall": "id"}
    lines = (f"{each.role}:{''.join(getattr(b, field[b.type]) for b in each.content)}\n" for each in messages)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


async def measure(path, repeats):
    def since(start):
        return (time.perf_counter() - start) * 1000

    result = {step: [] for step in STEPS}
    for _ in range(repeats):
        gc.collect()
        start = time.perf_counter()
        async with Session.open(path) as session:
            result["opening"].append(since(start))
            messages, _, _ = session.messages(), session.model, session.thinking_level  # all that pi's context has
            result["whole"].append(since(start))
        result["digest"] = digest_of(messages)
        del session, messages
    async with Session.open(path) as session:
        for _ in range(APPENDS):
            start = time.perf_counter()
            await session.append_message("One more.")
            result["appends"].append(since(start))
    return result


def compare(original, repeats):
    """Our times and pi's, by step."""
    path = original.with_name("copy.jsonl")
    contenders = (
        lambda: anyio.run(measure, path, repeats),
        lambda: run_pi(SESSIONS + PI, path=path, repeats=repeats, appends=APPENDS),
    )
    times, digests = [{step: [] for step in STEPS} for _ in contenders], set()
    for _ in range(TURNS):
        for contender, its_times in zip(contenders, times, strict=True):
            shutil.copyfile(original, path)
            result = contender()
            digests.add(result["digest"])
            for step in STEPS:
                its_times[step] += result[step]
    if len(digests) > 1:
        sys.exit("The contexts differ.")
    return times


def figure(milliseconds):
    return f"{milliseconds:,.{(milliseconds < 100) + (milliseconds < 10)}f}"


def main():
    if MISSING:
        sys.exit(f"This benchmark {MISSING}.")
    print("| Session | Open: ours / pi | Ratio | Resume: ours / pi | Ratio | Append: ours / pi | Ratio |")
    print("| --- |" + " --: |" * 2 * len(STEPS))
    for kind, size in itertools.product((chat, coding), SIZES):
        with tempfile.TemporaryDirectory() as folder:
            write_session(path := Path(folder, "session.jsonl"), kind, size)
            cells = [f"{kind.__name__}, {size:,} entries, {path.stat().st_size / 1e6:.3g} MB"]
            ours, theirs = compare(path, repeats=max(4, 30_000 // size))
        for step, pick in STEPS.items():
            mine, pis = pick(ours[step]), pick(theirs[step])
            cells += [f"{figure(mine)} / {figure(pis)}", f"{pis / mine:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
