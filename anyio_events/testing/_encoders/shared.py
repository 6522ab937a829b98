"""What the encoders have in common."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import attrs

from ...llm import AssistantContent, Citation, TextContent, encode_json
from .._script import ScriptedReply

MODEL = "scripted"
CREATED = 1_700_000_000


class Delta(bytes):
    """An event that brings content. A reply's ``delay`` comes before each."""


class ErrorNames(NamedTuple):
    """What each vendor calls one kind of failure. ``words`` start the message where only they tell the kind."""

    status: int
    anthropic: str
    openai: str
    google: str
    bedrock: str
    words: str = ""


ERRORS = {
    "auth": ErrorNames(401, "authentication_error", "invalid_api_key", "UNAUTHENTICATED", "accessDenied"),
    "rate_limit": ErrorNames(429, "rate_limit_error", "rate_limit_exceeded", "RESOURCE_EXHAUSTED", "throttling"),
    "quota": ErrorNames(
        402, "billing_error", "insufficient_quota", "RESOURCE_EXHAUSTED", "serviceQuotaExceeded", "Out of credits: "
    ),
    "overloaded": ErrorNames(503, "overloaded_error", "server_is_overloaded", "UNAVAILABLE", "serviceUnavailable"),
    "invalid_request": ErrorNames(400, "invalid_request_error", "invalid_value", "INVALID_ARGUMENT", "validation"),
    "context_overflow": ErrorNames(
        400, "invalid_request_error", "context_length_exceeded", "INVALID_ARGUMENT", "validation", "Input is too long: "
    ),
    "server": ErrorNames(500, "api_error", "server_error", "INTERNAL", "internalServer"),
    "timeout": ErrorNames(408, "timeout_error", "request_timeout", "DEADLINE_EXCEEDED", "modelTimeout"),
}


@attrs.frozen
class Encoder:
    """One wire.

    Attributes:
        path_ends: How the path of its requests ends.
        events: Gives a reply's events, up to the given way of stopping, or without an ending for None.
        error: Gives the event of an error inside the stream.
        garbage: An event whose payload isn't JSON.
        base_path: What its base URLs have after the host.
        content_type: That of its replies.
    """

    path_ends: tuple[str, ...]
    events: Callable[[ScriptedReply, str | None], Iterator[bytes]]
    error: Callable[[ErrorNames, str], bytes]
    garbage: bytes = b"data: {not json\n\n"
    base_path: str = ""
    content_type: str = "text/event-stream"


def cited_pages(block: AssistantContent, shift: int = 0) -> Iterator[tuple[Citation, int, int]]:
    """The web pages that ``block`` cites, each with the span that it supports, moved by ``shift`` characters."""
    if isinstance(block, TextContent):
        for citation in block.citations:
            if citation.url is not None:
                start, end, _ = slice(citation.start, citation.end).indices(len(block.text))
                yield citation, start + shift, end + shift


def url_citation(citation: Citation, start: int, end: int) -> dict[str, Any]:
    """The fields that both of OpenAI's APIs give a cited page."""
    return {"url": citation.url, "title": citation.title or "", "start_index": start, "end_index": end}


def data_event(payload: object, end: bytes = b"\n\n") -> bytes:
    return b"data: " + encode_json(payload) + end


def named_event(name: str, /, **fields: Any) -> bytes:
    return b"event: " + name.encode() + b"\n" + data_event({"type": name, **fields})
