"""Text that comes wrapped in parts."""

from __future__ import annotations


def text_in(content: object) -> str:
    """The text of a part, or of a list of parts."""
    match content:
        case str(text) | {"text": str(text)} | {"refusal": str(text)}:
            return text
        case list():
            return "".join([text_in(part) for part in content if not isinstance(part, list)])
    return ""
