"""The fields of a streamed chunk that we read. Any of them may be missing or null."""

from typing import Any

import msgspec

from anyio_events.provider import payload_parser


class _Payload(msgspec.Struct, rename="camel", gc=False):
    pass


class PartialArg(_Payload):
    json_path: str = ""
    string_value: str | None = None
    number_value: int | float | None = None
    bool_value: bool | None = None
    will_continue: bool | None = None


class FunctionCall(_Payload):
    id: str | None = None
    name: str | None = None
    args: Any = None
    partial_args: list[PartialArg] | None = None
    will_continue: bool | None = None


class Part(_Payload):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: FunctionCall | None = None


class Content(_Payload):
    parts: list[Part | None] | None = None


class Candidate(_Payload):
    index: Any = None
    content: Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    grounding_metadata: Any = None
    citation_metadata: Any = None


class PromptFeedback(_Payload):
    block_reason: str | None = None
    block_reason_message: str | None = None


class Counts(_Payload):
    prompt_token_count: int | None = None
    cached_content_token_count: int | None = None
    tool_use_prompt_token_count: int | None = None
    candidates_token_count: int | None = None
    thoughts_token_count: int | None = None
    total_token_count: int | None = None


class Chunk(_Payload):
    candidates: list[Candidate | None] | None = None
    usage_metadata: Counts | None = None
    response_id: str | None = None
    prompt_feedback: PromptFeedback | None = None
    error: Any = None


parse_chunk = payload_parser(Chunk)
_parse_whole = payload_parser(dict[str, Any])


def whole_parts(payload: bytes) -> list[dict[str, Any]]:
    """The parts of the first candidate, with all their fields."""
    candidates = _parse_whole(payload)["candidates"]
    parts: list[dict[str, Any]] = next(c for c in candidates if c and not c.get("index"))["content"]["parts"]
    return parts


def split_chunks(body: bytes) -> list[bytes]:
    """The payloads in a body that is one chunk, or an array of them."""
    if not body.lstrip().startswith(b"["):
        return [body]
    return [bytes(raw) for raw in msgspec.json.decode(body, type=list[msgspec.Raw])]
