"""What a provider is asked to do."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import attrs

from ._history import Turn, repair_history
from ._messages import Context
from ._models import Model, ReasoningLevel

CacheRetention: TypeAlias = Literal["none", "short", "long"]


@attrs.frozen
class Request:
    """One request for a reply, in no vendor's terms. It holds no credentials.

    Attributes:
        model: The model, with its vendor's quirks and its catalogue entry merged in.
        context: What the caller gave. Send :meth:`turns`, not its messages.
        max_tokens: The caller's limit on output.
        temperature: The caller's temperature.
        tool_choice: ``auto``, ``none``, ``required``, or the name of a tool in the context.
        reasoning: A level that the model accepts, or None to leave it to the vendor.
        cache_retention: How long the vendor should cache the prompt.
        session_id: What ties requests together, for the vendor's cache.
        output_schema: The JSON Schema that the reply's text must follow.
        options: The wire's own options, or None.
        stop: Texts at which the model should stop writing.
        top_p: The caller's nucleus sampling.
        seed: The caller's seed for sampling.
    """

    model: Model
    context: Context
    max_tokens: int | None = None
    temperature: float | None = None
    tool_choice: str | None = None
    reasoning: ReasoningLevel | None = None
    cache_retention: CacheRetention = "short"
    session_id: str | None = None
    output_schema: Mapping[str, Any] | None = None
    options: Any = None
    stop: tuple[str, ...] = ()
    top_p: float | None = None
    seed: int | None = None

    def turns(self, call_ids: str = r"[a-zA-Z0-9_-]{1,64}") -> list[Turn]:
        """The history, repaired so that this model accepts it. The context is unchanged.

        - Each :class:`AssistantTurn` with calls is followed by one :class:`ToolResultsTurn`, in the order of the calls.
        - No turn is empty, and text is blank only where it carries the model's own signature.
        - Thinking, signatures, replay data and server items are there only if this very model made them.
        - Call ids are unique, and match the pattern ``call_ids``, which must allow nine letters and digits.

        Two user turns, or two assistant turns, may follow each other, and either may be first.
        """
        return repair_history(self.context, self.model, re.compile(call_ids))
