"""The session files that the benchmark opens. Each is the same at every run."""

import argparse
import base64
import difflib
import inspect
import itertools
import json
import random
import textwrap

from anyio_events import (
    AssistantMessage,
    Cost,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    to_json,
)

WORDS = ["the", "stream", "ends", "with", "one", "event", "naïve", "file\n", '"quoted"', "result", "and", "keeps"]
USAGE = Usage(1200, 80, 900, 0, Cost(0.0036, 0.0012, 0.00027, 0, 0.00507), final=True)
ORIGIN = {"api": "anthropic-messages", "provider": "anthropic", "model": "claude-sonnet-4-6", "usage": USAGE}
STAMP = "2026-01-01T00:00:00.000Z"


def said(message):
    return {"type": "message", "message": message}


def prose(rng, most):
    return " ".join(rng.choices(WORDS, k=rng.randint(3, most)))


def chat(rng, ids):
    """Rounds of a question, a tool call, its result and an answer, with no compaction."""
    for n in itertools.count():
        call = ToolCall(f"call_{n}", "read", {"path": f"src/{4 * n + 1}.py"})
        yield said(UserMessage(prose(rng, 30)))
        yield said(AssistantMessage([prose(rng, 15), call], stop_reason="toolUse", **ORIGIN))
        yield said(ToolResultMessage(call.id, "read", prose(rng, 150)))
        yield said(AssistantMessage(prose(rng, 100), **ORIGIN))


def coding(rng, ids):
    """Thinking, edits and source code; an extension's state, notes, shell commands, moves and compactions."""
    source = "".join(map(inspect.getsource, (argparse, difflib, textwrap))).splitlines(keepends=True)

    def code(most):
        start = rng.randrange(len(source))
        return "".join(source[start : start + rng.randint(1, most)])

    yield {"type": "model_change", "provider": ORIGIN["provider"], "modelId": ORIGIN["model"]}
    yield {"type": "thinking_level_change", "thinkingLevel": "medium"}
    for task in itertools.count(1):
        start = len(ids)
        yield said(UserMessage(prose(rng, 40)))
        for step in range(rng.randint(1, 6)):
            thinking = ThinkingContent(prose(rng, 60), base64.b64encode(rng.randbytes(300)).decode())
            call = ToolCall(f"call_{task}_{step}", "edit", {"path": "src/app.py", "old": code(5), "new": code(8)})
            yield said(AssistantMessage([thinking, call], stop_reason="toolUse", **ORIGIN))
            yield said(ToolResultMessage(call.id, "edit", code(120), details={"firstChangedLine": step}))
        yield said(AssistantMessage(prose(rng, 100), **ORIGIN))
        yield {"type": "custom", "customType": "todo", "data": {"open": [prose(rng, 8)], "done": task}}
        if task % 5 == 0:
            yield said({"role": "bashExecution", "command": "git diff", "output": code(30), "timestamp": 1})
        if task % 7 == 0:
            yield {"type": "custom_message", "customType": "lint", "content": prose(rng, 20), "display": True}
        if task % 11 == 0:
            yield {"type": "label", "targetId": ids[start], "label": f"task {task}"}
        if task % 30 == 0:
            yield {"type": "compaction", "summary": prose(rng, 600), "firstKeptEntryId": ids[start], "tokensBefore": 1}
        elif task % 13 == 0:
            yield {"type": "leaf", "targetId": ids[start - 1]}


def write_session(path, kind, size):
    rng, ids, leaf = random.Random(size), [], None
    with path.open("w", encoding="utf-8") as file:
        print(json.dumps({"type": "session", "version": 3, "id": "s", "timestamp": STAMP, "cwd": "/"}), file=file)
        for fields in itertools.islice(kind(rng, ids), size):
            ids.append(f"{len(ids):08x}")
            entry = {"type": fields["type"], "id": ids[-1], "parentId": leaf, "timestamp": STAMP} | fields
            print(to_json(entry), file=file)
            leaf = entry["targetId" if entry["type"] == "leaf" else "id"]
