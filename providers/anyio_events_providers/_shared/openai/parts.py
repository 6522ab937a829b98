"""Text that comes wrapped in parts or in JSON, and refusals."""

from anyio_events import ReplyError
from anyio_events.provider import payload_parser

_parse_object = payload_parser(dict)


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


def query_in(arguments: object) -> list[str]:
    """What a search looks for, from its action, or from its arguments as JSON text."""
    if isinstance(arguments, str):
        try:
            arguments = _parse_object(arguments.encode(errors="replace"))
        except ValueError:
            return []
    match arguments:
        case {"queries": [_, *_] as queries}:
            return [query for query in queries if isinstance(query, str)]
        case {"query": str(query)}:
            return [query]
    return []
