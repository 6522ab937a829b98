"""Options and the fields of requests and replies."""

from collections.abc import Iterable, Mapping
from typing import Any


def strings(value: str | Iterable[str]) -> tuple[str, ...]:
    """Converts an option, so that one string isn't taken for a list of its letters."""
    return (value,) if isinstance(value, str) else tuple(value)


def forces_a_call(tool_choice: str | None) -> bool:
    return tool_choice not in (None, "auto", "none")


def names_a_tool(tool_choice: str | None) -> bool:
    return forces_a_call(tool_choice) and tool_choice != "required"


def ask_for_call(tool_choice: str | None) -> str:
    """The words that ask for a forced call, for models that refuse to be forced."""
    which = f"the tool `{tool_choice}`" if names_a_tool(tool_choice) else "one of your tools"
    return f"You must call {which} now, instead of answering in text."


def without_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def given(**fields: Any) -> dict[str, Any]:
    """The fields that are neither None nor an empty list or object."""
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def first_text(fields: Mapping[str, Any], *names: str) -> str | None:
    """The first of these fields of a reply that holds some text."""
    return next((value for name in names if isinstance(value := fields.get(name), str) and value), None)


def objects_in(value: object) -> list[dict[str, Any]]:
    """The objects in a field of a reply that should be a list of them."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
