import errno
import json

from anyio_events import (
    AssistantMessage,
    Cost,
    Failure,
    ImageContent,
    TextContent,
    ThinkingContent,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
)

ORIGIN = {"api": "anthropic-messages", "provider": "anthropic", "model": "claude-sonnet-4-6"}
CONVERSATION = [
    UserMessage(["Weather in 北京?\u2028Today.", ImageContent(b"\x89PNG", "image/png")]),
    AssistantMessage(
        [
            ThinkingContent("Look it up.", "c2ln"),
            TextContent("One moment."),
            ToolCall("c1", "weather", {"city": "北京"}),
        ],
        usage=Usage(10, 5, 2, 1, Cost(0.1, 0.2, 0.0, 0.0, 0.3), final=True),
        stop_reason="toolUse",
        **ORIGIN,
    ),
    ToolResultMessage("c1", "weather", "Sunny", details={"celsius": 21}),
    AssistantMessage("It is sun", stop_reason="error", error_message="cut", failure=Failure("truncated"), **ORIGIN),
    UserMessage("Go on."),
    AssistantMessage("Sunny, 21 °C.", **ORIGIN),
]


async def fill(session):
    """Use every kind of entry that a session writes by itself."""
    entries = [await session.append_message(message) for message in CONVERSATION]
    await session.set_name("Weather")
    await session.set_label(entries[0].id, "start")
    await session.append_custom("todo", {"open": 2})
    compaction = await session.append_compaction("Asked about the weather.", entries[1].id, 18)
    await session.append_message("A dead end.")
    await session.move_to(compaction.id)
    await session.append_message("Another dead end.")
    await session.move_to(compaction.id, summary="Two dead ends.")
    await session.append_custom_message("note", "Be brief.", display=False)


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def texts(session):
    return [message.text for message in session.messages()]


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def append_entry(path, **fields):
    """As another program would."""
    lines = lines_of(path)
    parent = lines[-1]["id"] if len(lines) > 1 else None
    entry = {"id": f"x{len(lines)}", "parentId": parent, "timestamp": "2026-01-01T00:00:00.000Z", **fields}
    with path.open("a") as file:
        print(json.dumps(entry), file=file)
    return entry


def heard_by(harness):
    heard = []
    harness.subscribe(heard.append)
    return heard


def sent(model, index=-1):
    return [message.text for message in model.requests[index].context.messages]
