"""The replies that the server gives, and what a contender must make of them."""

import itertools
import json

from anyio_events import Citation, TextContent, ThinkingContent, ToolCall, Usage
from anyio_events.testing import ScriptedReply, encode_reply

from .jobs import Result

_ENGLISH = ["Every", " stream", " ends", " in", " one", " event", ",", " and", ' "keeps"', " all", " of", " it.\n"]
_OTHER = [" 流式", "传输", " поток", " événement", " 🙂", " حدث", "。"]
_CODE = '    print("line", number)\n'
_USAGE = Usage(input=12, output=34)
_DELTA_SIZE = 5


def _text(words, deltas):
    return "".join(itertools.islice(itertools.cycle(words), deltas * _DELTA_SIZE))[: deltas * _DELTA_SIZE]


def _file(deltas):
    """A call that writes a file, whose JSON is at most ``deltas`` tens of bytes."""
    lines = max(1, (deltas * 10 - 40) // len(json.dumps(_CODE)[1:-1]))
    return ToolCall("call_0", "write", {"path": "big.py", "content": _CODE * lines})


def _rows(deltas):
    """A call with a list of small objects, whose JSON is about ``deltas`` tens of bytes."""
    rows = [{"id": number, "name": f"Row {number}", "done": number % 2 == 0} for number in range(max(1, deltas // 4))]
    return ToolCall("call_0", "insert", {"content": rows})


def make_reply(kind, size, marks=0):
    """``marks`` is how many past messages, tools and tool results the request held."""
    match kind:
        case "text":
            content = _text(_ENGLISH, size)
        case "non-ascii":
            content = _text(_OTHER, size)
        case "thinking":
            content = [ThinkingContent(_text(_ENGLISH, size), "c2lnbmVk"), "So it does."]
        case "blocks":
            content = [_text(_ENGLISH, 10)] * max(1, size // 10)
        case "cited":
            text = _text(_ENGLISH, size)
            sources = [
                Citation(f"https://example.com/{n}", "A page", start=n, end=n + 20) for n in range(0, len(text), 50)
            ]
            content = TextContent(text, citations=sources)
        case "call":
            return ScriptedReply(_file(size), usage=_USAGE, delta_size=10)
        case "list":
            return ScriptedReply(_rows(size), usage=_USAGE, delta_size=10)
        case "count":
            content = f"{marks} marks. {_text(_ENGLISH, size)}"
        case "calls" if marks:
            content = f"{marks} results."
        case "calls":
            content = [ToolCall(f"call_{n}", "look_up", {"city": f"City {n}"}) for n in range(size)]
        case "turns":
            content = [f"Turn {marks + 1}. {_text(_ENGLISH, 20)}"]
            if marks + 1 < size:
                content.append(ToolCall(f"call_{marks}", "look_up", {"city": f"City {marks}"}))
    return ScriptedReply(content, usage=_USAGE, delta_size=_DELTA_SIZE)


def expected_result(job):
    if job.reply == "turns":
        replies = [make_reply("turns", job.size, turn) for turn in range(job.size)]
    elif job.reply == "calls":
        replies = [make_reply("calls", job.size, marks) for marks in (0, job.size)]
    else:
        replies = [make_reply(job.reply, job.size, len(job.past_messages() + job.tools()))]
    blocks = [block for reply in replies for block in reply.content]
    text = "".join(block.text for block in blocks if isinstance(block, TextContent))
    arguments = [block.arguments for block in blocks if isinstance(block, ToolCall)]
    thinking = "".join(block.thinking for block in blocks if isinstance(block, ThinkingContent))
    return Result(arguments[0]["content"] if job.use == "arguments" else thinking + text, text, arguments)


def expected_bytes(job):
    """What the floor must read."""
    return sum(map(len, encode_reply(job.api, make_reply(job.reply, job.size))))
