"""Notices a model that goes round in circles. No I/O."""

from collections import Counter
from collections.abc import Sequence

import attrs

from ..llm import AssistantMessage, Message, TextContent, ToolCall, ToolResultMessage, encode_json

_TELL_EVERY = 10
_NOTE = TextContent(
    "\n\n[You have now made this same call many times, with the same result. Repeating it is unlikely to help. "
    "Try another way, or say what is in your way.]"
)


class Repeats:
    """Counts the turns, since the user last spoke, in which each call has had each result."""

    def __init__(self, earlier: Sequence[Message] = ()) -> None:
        self._turns: Counter[int] = Counter()
        self._this_turn: set[int] = set()
        calls: dict[str, ToolCall] = {}
        for message in earlier:
            if isinstance(message, AssistantMessage):
                self.start_turn()
                calls = {call.id: call for call in message.tool_calls}
            elif isinstance(message, ToolResultMessage) and message.tool_call_id in calls:
                self.count(calls[message.tool_call_id], message)

    def start_turn(self) -> None:
        self._this_turn.clear()

    def count(self, call: ToolCall, result: ToolResultMessage) -> ToolResultMessage:
        """Returns ``result``, with a note to the model at every tenth time."""
        content = tuple([block for block in result.content if block != _NOTE])
        key = hash((call.name, encode_json(sorted(call.arguments.items())), content))
        if key in self._this_turn:
            return result
        self._this_turn.add(key)
        self._turns[key] += 1
        return result if self._turns[key] % _TELL_EVERY else attrs.evolve(result, content=(*content, _NOTE))
