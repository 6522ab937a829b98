"""The fields of the Converse API's events that we read. Any may be missing or null."""

from typing import Any

from msgspec import Struct


class _Fields(Struct, rename="camel", gc=False):
    pass


class Start(_Fields):
    tool_use: dict[str, Any] | None = None
    tool_result: dict[str, Any] | None = None


class ToolUseDelta(_Fields):
    input: str | None = None


class ReasoningDelta(_Fields):
    text: str | None = None
    signature: str | None = None
    redacted_content: bytes | None = None


class Delta(_Fields):
    text: str | None = None
    tool_use: ToolUseDelta | None = None
    tool_result: list[Any] | None = None
    reasoning_content: ReasoningDelta | None = None
    citation: dict[str, Any] | None = None


class Place(_Fields):
    url: str | None = None
    domain: str | None = None
    document_index: int | None = None
    start: int | None = None
    end: int | None = None


class Excerpt(_Fields):
    text: str | None = None


class Source(_Fields):
    """A citation. Its location has one key, which says what kind of place it is."""

    title: str | None = None
    source: str | None = None
    source_content: list[Excerpt] | None = None
    location: dict[str, Place | None] | None = None


class BlockEvent(_Fields):
    content_block_index: int | None = None
    start: Start | None = None
    delta: Delta | None = None


class CacheDetail(_Fields):
    ttl: str | None = None
    input_tokens: int | None = None


class Usage(_Fields):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None
    cache_details: list[CacheDetail] | None = None


class MessageEvent(_Fields):
    stop_reason: str | None = None
    usage: Usage | None = None
