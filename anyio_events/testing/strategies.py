"""Hypothesis strategies for replies, and for what goes wrong with them. Needs the extra ``testing``."""

import itertools
from collections.abc import Sequence
from typing import get_args

from ..llm import AssistantContent, FailureKind, TextContent, ThinkingContent, ToolCall, Usage
from ._encoders import NOT_FROM_A_SERVER
from ._responses import Fault, ServerResponse
from ._script import ScriptedReply
from ._stopping import AbortPoint, Way

try:
    from hypothesis import strategies as st
except ModuleNotFoundError:
    raise ModuleNotFoundError("this needs Hypothesis: install it, or our extra 'testing'", name="hypothesis") from None

__all__ = ["AbortPoint", "abort_points", "byte_splits", "faults", "mutated_bytes", "replies"]

_AWKWARD = ["\n", "\r\n", "\n\ndata: [DONE]\n\n", "\u2028", "\ufeff", "\0", '"', "\\", "}", " ", "é", "晴", "😀"]
_TEXT = st.lists(st.text(min_size=1, max_size=6) | st.sampled_from(_AWKWARD), min_size=1, max_size=4).map("".join)
_SCALARS = st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.floats(-1e9, 1e9) | _TEXT
_JSON = st.recursive(_SCALARS, lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner), max_leaves=3)
_COUNTS = st.integers(0, 100_000)
_FAILURES = [kind for kind in get_args(FailureKind) if kind not in NOT_FROM_A_SERVER]


@st.composite
def replies(
    draw: st.DrawFn, *, thinking: bool = True, tool_calls: bool = True, failures: bool = False
) -> ScriptedReply:
    """Replies of up to four blocks, in deltas of any size, with text that is awkward for framers and parsers.

    Args:
        thinking: Whether they may hold thinking.
        tool_calls: Whether they may hold tool calls.
        failures: Whether they may end badly: in a failure, or in the middle of a call.
    """
    kinds = ["text", *["thinking"] * thinking, *["call"] * tool_calls]
    content: list[AssistantContent] = []
    for index, kind in enumerate(draw(st.lists(st.sampled_from(kinds), max_size=4))):
        if kind == "text":
            content.append(TextContent(draw(_TEXT)))
        elif kind == "thinking":
            content.append(ThinkingContent(draw(_TEXT), draw(st.sampled_from([None, "c2lnbmF0dXJl"]))))
        else:
            name, arguments = draw(st.sampled_from(["add", "look_up"])), draw(st.dictionaries(_TEXT, _JSON, max_size=2))
            content.append(ToolCall(f"call_{index}", name, arguments))
    if failures and content and isinstance(call := content[-1], ToolCall) and draw(st.booleans()):
        start = call.raw_arguments[: draw(st.integers(1, len(call.raw_arguments) - 1))]
        content[-1] = ToolCall(call.id, call.name, complete=False, raw_arguments=start)
    return ScriptedReply(
        content,
        usage=draw(st.none() | st.builds(Usage, _COUNTS, _COUNTS, _COUNTS)),
        stop_reason=draw(st.sampled_from(["stop", "length"])),
        delta_size=draw(st.none() | st.integers(1, 12)),
        failure=draw(st.none() | st.sampled_from(_FAILURES)) if failures else None,
    )


def byte_splits(body: bytes) -> st.SearchStrategy[list[bytes]]:
    """``body`` in non-empty pieces: cut at a few places anywhere, or every few bytes."""

    def split(cuts: Sequence[int]) -> list[bytes]:
        edges = sorted({0, *cuts, len(body)})
        return [body[start:end] for start, end in itertools.pairwise(edges)]

    regular = st.integers(1, 64).map(lambda size: range(0, len(body), size))
    return st.one_of(st.lists(st.integers(0, len(body)), max_size=12), regular).map(split)


def faults(reply: ScriptedReply, kinds: Sequence[Fault] = get_args(Fault)) -> st.SearchStrategy[ServerResponse]:
    """``reply`` with a fault of one of ``kinds``, after any of its events or before its headers."""
    events = 5 + sum(5 + len(reply.deltas(block)) for block in reply.content)  # no wire takes more
    moments = st.integers(0, events + 1).map(lambda n: {"after": n} if n <= events else {"before_headers": True})
    return st.builds(lambda kind, moment: ServerResponse(reply, fault=kind, **moment), st.sampled_from(kinds), moments)


def abort_points() -> st.SearchStrategy[AbortPoint]:
    """Every way to stop a reply, at any moment from before its first event. :meth:`AbortPoint.stop` carries one out."""
    ways = st.sampled_from(get_args(Way))
    return st.builds(AbortPoint, ways, st.integers(0, 2) | st.integers(0, 30), st.integers(0, 20))


@st.composite
def mutated_bytes(draw: st.DrawFn, body: bytes) -> bytes:
    """``body`` with up to three runs of bytes replaced, removed or inserted."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(body)))
        body = body[:start] + draw(st.binary(max_size=8)) + body[start + draw(st.integers(0, 40)) :]
    return body
