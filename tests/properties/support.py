"""What the properties share."""

from anyio_events import ThinkingContent, ToolCall, Usage
from anyio_events.testing import ScriptedReply
from anyio_events.testing._wire_check import check_ending

EVERY_KIND_OF_BLOCK = ScriptedReply(
    [ThinkingContent("Hm, so.", "c2ln"), "It is 晴.", ToolCall("c1", "add", {"a": [1]}), ToolCall("c2", "now", {})],
    usage=Usage(1, 2, 3),
    delta_size=5,
)


async def read_all(stream):
    """All the events of a stream, checked."""
    async with stream as events:
        seen = [event async for event in events]
    check_ending(seen, events.result_nowait())
    return seen


def steps(events):
    """All but the terminal event, in a form that can be compared between runs."""
    return [(event.type, getattr(event, "content_index", None), getattr(event, "delta", None)) for event in events[:-1]]
