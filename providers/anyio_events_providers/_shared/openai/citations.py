"""OpenAI's annotations, whose offsets count code points, as Python's do."""

from collections.abc import Mapping
from typing import Any

from anyio_events import Citation

from ..fields import first_text


def from_annotation(annotation: Mapping[str, Any], shift: int) -> Citation:
    """``shift`` turns an offset of the annotation into one of its block."""
    nested = annotation.get(str(annotation.get("type")))  # Chat Completions nests the fields under the type
    fields = nested if isinstance(nested, Mapping) else annotation
    # A file's citation marks one place, and OpenRouter's pages have 0 and 0 for want of any.
    start, end = fields.get("start_index", fields.get("index")), fields.get("end_index", fields.get("index"))
    span: tuple[int | None, int | None] = None, None
    if isinstance(start, int) and isinstance(end, int) and 0 <= start <= end and end and start + shift >= 0:
        span = start + shift, end + shift
    return Citation(
        url=first_text(fields, "url"),
        title=first_text(fields, "title", "filename"),
        cited_text=first_text(fields, "cited_text", "content", "snippet"),
        start=span[0],
        end=span[1],
        data=annotation,
    )
