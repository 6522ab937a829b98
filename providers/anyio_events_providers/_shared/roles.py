"""Alternating roles, for the APIs that insist on them."""

from collections.abc import Iterable
from typing import Any

from anyio_events import AssistantMessage, Context

#: What the user says where the API needs a word from them, and the history has none.
CONTINUE = "Continue."
#: What the model says where the API refuses a word from the user straight after tools' results.
ACKNOWLEDGEMENT = "I have the results."


def text_to_carry_on(context: Context) -> str | None:
    """The text of a last reply that the model may go on with. One that was interrupted needs a word from the user."""
    last = context.messages[-1]
    return last.text if isinstance(last, AssistantMessage) and last.stop_reason in ("stop", "length") else None


def alternate(
    turns: Iterable[tuple[str, list[Any]]], *, parts_field: str, placeholder: dict[str, Any] | None
) -> list[dict[str, Any]]:
    """Make messages of ``(role, parts)`` pairs: none empty, neighbours of one role joined, and the user's first.

    ``placeholder`` is the part that opens a conversation which the user didn't. It is None for later turns.
    """
    messages: list[dict[str, Any]] = []
    for role, parts in turns:
        if messages and messages[-1]["role"] == role:
            messages[-1][parts_field] += parts
        elif parts:
            messages.append({"role": role, parts_field: parts})
    if placeholder and (not messages or messages[0]["role"] != "user"):
        messages.insert(0, {"role": "user", parts_field: [placeholder]})
    return messages
