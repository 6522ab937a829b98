"""Changes to a request's JSON after its wire has built it. None of them alters the objects that it is given."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..llm import ReplyError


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


def has_field(body: Any, path: str) -> bool:
    """Whether ``body`` has a field at the dotted ``path``."""
    for name in path.split("."):
        if not isinstance(body, Mapping) or name not in body:
            return False
        body = body[name]
    return True


def without_field(body: Mapping[str, Any], path: str) -> dict[str, Any]:
    """``body`` without the field at the dotted ``path``, and without any object that this leaves empty."""
    name, _, rest = path.partition(".")
    result = dict(body)
    if rest and (inner := without_field(body[name], rest)):
        result[name] = inner
    else:
        del result[name]
    return result
