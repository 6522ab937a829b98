"""Images in a request."""

from __future__ import annotations

import attrs

from anyio_events import ImageContent, TextContent, ToolResultMessage
from anyio_events.provider import ToolResultsTurn, UserTurn


def images_apart(turn: ToolResultsTurn, *, all_results: bool) -> tuple[list[ToolResultMessage], UserTurn]:
    """The results, and after them the images that they can't hold: those of errors, or of ``all_results``."""
    results = []
    after: list[TextContent | ImageContent] = []
    for result in turn.results:
        images = [part for part in result.content if isinstance(part, ImageContent)]
        if images and (all_results or result.is_error):
            after += [TextContent(f"Images from the call {result.tool_call_id} of {result.tool_name}:"), *images]
            texts = [part for part in result.content if isinstance(part, TextContent)]
            result = attrs.evolve(result, content=texts or "(see the images below)")
        results.append(result)
    return results, UserTurn(after)


def media_type(image: ImageContent) -> str:
    """The image's type, spelt as the APIs want it."""
    return image.mime_type.partition(";")[0].strip().lower().replace("image/jpg", "image/jpeg")
