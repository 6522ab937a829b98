"""Options and the fields of a request."""

from __future__ import annotations

from collections.abc import Iterable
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
