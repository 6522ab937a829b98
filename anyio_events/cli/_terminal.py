"""Showing replies in a terminal. What a model or a server wrote is shown as text, never obeyed."""

import sys
from typing import TYPE_CHECKING, TextIO

from .. import AssistantMessage, AssistantMessageEvent, Citation, FileContent, ToolResultMessage, Usage

if TYPE_CHECKING:
    from ..agent import AgentEvent

# C0 and C1 controls, which start escape sequences, and the overrides of text direction.
_CONTROLS = [*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_VISIBLE = {code: ascii(chr(code))[1:-1] for code in _CONTROLS if chr(code) not in "\n\t"} | {ord("\r"): ""}


class UsageError(Exception):
    """A mistake in the command's arguments."""


def printable(text: str) -> str:
    return text.translate(_VISIBLE)


def describe_usage(usage: Usage) -> str:
    cached = f" ({usage.cache_read} cached)" if usage.cache_read else ""
    cost = f"${usage.cost.total:.4f}" if usage.cost else "cost unknown"
    counts = f"{usage.total_tokens - usage.output} in{cached}, {usage.output} out"
    return f"{counts}{'' if usage.final else ' (not final)'}, {cost}"


def describe_source(citation: Citation) -> str:
    pages = citation.pages and "p. " + "-".join(map(str, dict.fromkeys(citation.pages)))
    parts = filter(None, [citation.title, citation.url, pages])
    return " ".join(", ".join(parts).split()) or "an attached file"


def describe_ending(message: AssistantMessage) -> str:
    if message.stop_reason == "aborted":
        return f"aborted; kept {len(message.text)} characters"
    if message.failure:
        return f"error ({message.failure.kind}): {message.error_message}"
    cut = "cut by the token limit; " if message.stop_reason == "length" else ""
    return cut + describe_usage(message.usage)


class Printer:
    """Prints a reply's text to standard output, and all else, dimmed, to ``aside``."""

    def __init__(self, aside: TextIO) -> None:
        self._aside = aside
        self._unended: TextIO | None = None
        self._search: object = None  # the last that was shown

    def show(self, event: AssistantMessageEvent) -> None:
        match event.type:
            case "text_delta":
                self._write(sys.stdout, event.delta, dim=False)
            case "thinking_start":
                self.end_line()
                self._write(self._aside, "[thinking] ", dim=True)
            case "thinking_delta":
                self._write(self._aside, event.delta, dim=True)
            case "thinking_end":
                self.end_line()
            case "toolcall_end":
                self.note(f"tool call: {event.tool_call.name} {event.tool_call.raw_arguments}")
            case "search" if event.search.queries and (event.search_index, event.search.queries) != self._search:
                self._search = event.search_index, event.search.queries
                self.note(f"searching: {'; '.join(event.search.queries)}")
            case "done" | "error":
                self._show_ending(event.partial)

    def show_agent_event(self, event: AgentEvent) -> None:
        if event.type == "message_update":
            self.show(event.assistant_message_event)
        elif event.type == "message_end" and isinstance(event.message, AssistantMessage):
            self._show_ending(event.message)
        elif event.type == "message_end" and isinstance(event.message, ToolResultMessage):
            files = [f"<{it.name or it.mime_type}>" for it in event.message.content if isinstance(it, FileContent)]
            self.note(f"tool result: {event.message.text}{' '.join(files)}")
        elif event.type == "message_withdrawn" and isinstance(event.message, AssistantMessage):
            self.note("that reply is withdrawn, and asked for again")
        elif event.type == "tool_awaiting":
            self.note(f"paused: {event.tool_name} awaits {event.needs}")

    def _show_ending(self, message: AssistantMessage) -> None:
        sources = dict.fromkeys(map(describe_source, message.citations))
        for number, source in enumerate(sources, 1):
            self.note(f"source {number}: {source}")
        self.note(describe_ending(message))
        self._search = None

    def note(self, text: str) -> None:
        self.end_line()
        self._write(self._aside, f"[{text}]\n", dim=True)

    def end_line(self) -> None:
        if self._unended is not None:
            self._write(self._unended, "\n", dim=False)

    def _write(self, file: TextIO, text: str, *, dim: bool) -> None:
        shown = printable(text)
        file.write(f"\x1b[2m{shown}\x1b[0m" if dim and file.isatty() else shown)
        file.flush()
        self._unended = None if shown.endswith("\n") else file
