"""Writes a finished message again."""

from collections import deque
from typing import Literal, assert_never

from ..llm import AssistantMessage, MessageWriter, TextContent, ThinkingContent, ToolCall


def write_message(writer: MessageWriter, message: AssistantMessage) -> None:
    """Write all that ``message`` holds but its usage and ids, with one delta for each block, and finish."""
    for key, search in enumerate(message.searches):
        writer.search(key, search.queries, done=search.done)
    items = deque(message.server_items)
    for key, block in enumerate(message.content):
        while items and items[0].position <= key:
            writer.server_item(items.popleft().data)
        match block:
            case TextContent():
                writer.start_text(key)
                writer.text(key, block.text)
                for citation in block.citations:
                    writer.cite(key, citation)
            case ThinkingContent():
                writer.start_thinking(key, redacted=block.redacted)
                writer.thinking(key, block.thinking)
            case ToolCall():
                writer.start_tool_call(key, block.id, block.name)
                writer.arguments(key, block.raw_arguments)
            case _:
                assert_never(block)
        writer.sign(key, block.signature, block.replay)
        writer.end(key, cut=isinstance(block, ToolCall) and not block.complete)
    for item in items:
        writer.server_item(item.data)
    reason: Literal["stop", "length", "toolUse"] = "length" if message.stop_reason == "length" else "stop"
    if message.unfinished == "no_call":
        reason = "toolUse"
    writer.set_stop_reason(reason, message.raw_stop_reason, paused=message.unfinished == "paused")
    writer.finish()
