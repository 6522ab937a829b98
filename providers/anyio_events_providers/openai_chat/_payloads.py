"""The chunks of a reply. Any field may be missing or null, somewhere."""

from typing import Any

from msgspec import Struct

from .._shared.openai.usage import WireUsage


class Function(Struct, gc=False):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class CallFragment(Struct, gc=False):
    index: int | None = None
    id: str | int | None = None
    function: Function | None = None
    extra_content: Any = None  # Gemini's signature


class Delta(Struct, gc=False):
    content: str | list[Any] | None = None
    refusal: str | None = None
    reasoning_content: Any = None
    reasoning: Any = None
    reasoning_text: Any = None
    reasoning_details: list[dict[str, Any] | None] | None = None
    tool_calls: list[CallFragment | None] | None = None
    function_call: Function | None = None
    annotations: Any = None
    executed_tools: Any = None
    context: Any = None


class Choice(Struct, gc=False):
    index: int | None = None
    delta: Delta | None = None
    message: Delta | None = None
    finish_reason: str | None = None
    native_finish_reason: Any = None
    usage: WireUsage | None = None
    error: Any = None


class Groq(Struct, gc=False):
    usage: WireUsage | None = None
    error: Any = None


class Chunk(Struct, gc=False):
    id: str | int | None = None
    choices: list[Choice | None] | None = None
    usage: WireUsage | None = None
    x_groq: Groq | None = None
    citations: Any = None
    search_results: Any = None
    web_search: Any = None
    error: Any = None


class Notice(Struct, gc=False):
    """A payload without choices, which may be an error that isn't under ``error``."""

    object: Any = None
    type: Any = None
