"""The events of a reply. Any field may be missing or null, somewhere."""

from typing import Any

from msgspec import Struct

from .._shared.openai.usage import WireUsage


class Incomplete(Struct, gc=False):
    reason: str | None = None


class Response(Struct, gc=False):
    id: str | None = None
    status: str | None = None
    output: list[dict[str, Any] | None] | None = None
    usage: WireUsage | None = None
    incomplete_details: Incomplete | None = None
    error: Any = None


class Event(Struct, gc=False):
    """All events in one shape. Those that we don't know may use a name for anything, hence the ``Any``."""

    type: str | None = None
    output_index: int | None = None
    item_id: str | None = None
    delta: Any = None
    content_index: Any = None
    summary_index: Any = None
    text: Any = None
    refusal: Any = None
    arguments: Any = None
    part: Any = None
    annotation: Any = None
    annotation_index: Any = None
    item: Any = None  # plain JSON, since it may have to go back whole
    response: Response | None = None
    error: Any = None
