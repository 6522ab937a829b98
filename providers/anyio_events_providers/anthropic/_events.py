"""The fields of the Messages API's events that we read. Any may be missing or null."""

from typing import Any

from msgspec import Struct


class Envelope(Struct):
    type: str | None = None
    error: Any = None


class CacheCreation(Struct):
    ephemeral_1h_input_tokens: int | None = None


class OutputDetails(Struct):
    thinking_tokens: int | None = None


class ServerToolUse(Struct):
    web_search_requests: int | None = None


class Usage(Struct):
    """The counts of a reply, or of one of its ``iterations``, which also has a ``type`` and may have a ``model``."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: CacheCreation | None = None
    output_tokens_details: OutputDetails | None = None
    server_tool_use: ServerToolUse | None = None
    iterations: list[Usage] | None = None
    type: str | None = None
    model: str | None = None


class Container(Struct):
    id: str | None = None


class StopDetails(Struct):
    explanation: str | None = None
    category: str | None = None


class Message(Struct):
    """A message as it starts, or what has changed in it."""

    id: str | None = None
    content: list[dict[str, Any]] | None = None
    stop_reason: str | None = None
    stop_details: StopDetails | None = None
    container: Container | None = None
    usage: Usage | None = None


class MessageEvent(Struct):
    message: Message | None = None
    delta: Message | None = None
    usage: Usage | None = None


class Block(Struct):
    """The fields of text, thinking and calls. Other blocks are kept as they came."""

    text: str | None = None
    citations: list[dict[str, Any]] | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    caller: dict[str, Any] | None = None
    toolset_name: str | None = None


class Source(Struct):
    """The fields of all the kinds of citation."""

    cited_text: str | None = None
    url: str | None = None
    source: str | None = None
    title: str | None = None
    document_title: str | None = None
    document_index: int | None = None
    start_page_number: int | None = None
    end_page_number: int | None = None


class BlockEvent(Struct):
    index: int | None = None
    content_block: dict[str, Any] | None = None
    incomplete: bool | None = None


class Delta(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    signature: str | None = None


class DeltaEvent(Struct, gc=False):
    index: int | None = None
    delta: Delta | None = None


class RareDeltaEvent(Struct):
    delta: dict[str, Any]
