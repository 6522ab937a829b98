"""Text that comes wrapped in parts, and refusals."""

from __future__ import annotations

from anyio_events import ReplyError


def text_in(content: object) -> str:
    """The text of a part, or of a list of parts."""
    match content:
        case str(text) | {"text": str(text)} | {"refusal": str(text)}:
            return text
        case list():
            return "".join([text_in(part) for part in content if not isinstance(part, list)])
    return ""


def refusal(text: str) -> ReplyError:
    """The failure of a reply in which the model refused with ``text``."""
    return ReplyError(f"the model refused: {text}", "content_filter")
