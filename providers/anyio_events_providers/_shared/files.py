"""Images and other files in a request."""

from collections.abc import Callable

import attrs

from anyio_events import FileContent, ImageContent, TextContent, ToolResultMessage
from anyio_events.provider import ToolResultsTurn, UserTurn


def files_apart(
    turn: ToolResultsTurn, can_stay: Callable[[ToolResultMessage, ImageContent | FileContent], bool]
) -> tuple[list[ToolResultMessage], UserTurn]:
    """The results, and a turn of the user's to follow them, with the images and files that they can't hold."""
    results = []
    after: list[TextContent | ImageContent | FileContent] = []
    for result in turn.results:
        kept: list[TextContent | ImageContent | FileContent] = []
        moved: list[ImageContent | FileContent] = []
        for part in result.content:
            if isinstance(part, TextContent) or can_stay(result, part):
                kept.append(part)
            else:
                moved.append(part)
        if moved:
            what = "images" if all(isinstance(part, ImageContent) for part in moved) else "files"
            after += [TextContent(f"{what.title()} from the call {result.tool_call_id} of {result.tool_name}:"), *moved]
            result = attrs.evolve(result, content=kept or f"(see the {what} below)")
        results.append(result)
    return results, UserTurn(after)
