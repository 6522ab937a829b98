"""A request after its wire has built it. No change to its JSON alters the objects that the wire gave."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..llm import ReplyError, encode_json_parts

ABSENT = object()


class Body:
    """What all attempts at a request have in common: the parts of a ``WireRequest``, and the JSON as bytes."""

    def __init__(
        self, path: str, headers: Mapping[str, str], json: dict[str, Any], optional: Mapping[str, str]
    ) -> None:
        self.path = path
        self.headers = headers
        self.json = json
        self.optional = optional
        self.parts: Sequence[bytes] = encode_json_parts(json)

    def optional_fields(self) -> list[str]:
        """The paths of the optional fields that the JSON has."""
        return [path for path in self.optional if field_at(self.json, path) is not ABSENT]

    def leave_out(self, path: str) -> None:
        """Remove the field at the dotted ``path``."""
        self.json = _without_field(self.json, path)
        self.parts = encode_json_parts(self.json)


def merged(ours: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """``ours`` with ``extra_body``. A list grows, since replacing it would drop the caller's tools or messages."""
    result = dict(ours)
    for name, value in extra.items():
        mine = ours.get(name)
        if isinstance(mine, Mapping) and isinstance(value, Mapping):
            value = merged(mine, value)
        elif isinstance(mine, list | tuple) and isinstance(value, list | tuple):
            value = [*mine, *[item for item in value if item not in mine]]
        elif _holds_a_list(mine):
            text = f"extra_body would replace the request's {name!r}; it can only add to a list, so use on_payload="
            raise ReplyError(text, "invalid_request")
        result[name] = value
    return result


def _holds_a_list(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_a_list, value.values()))
    return isinstance(value, list | tuple) and bool(value)


def field_at(body: Any, path: str) -> object:
    """The value at the dotted ``path``, or ``ABSENT``."""
    for name in path.split("."):
        if not isinstance(body, Mapping) or name not in body:
            return ABSENT
        body = body[name]
    return body


def _without_field(body: Mapping[str, Any], path: str) -> dict[str, Any]:
    """``body`` without the field at the dotted ``path``, and without any object that this leaves empty."""
    name, _, rest = path.partition(".")
    result = dict(body)
    if rest and (inner := _without_field(body[name], rest)):
        result[name] = inner
    else:
        del result[name]
    return result
