"""The server's own tools in a history: which of their blocks can go back, and the container that their code ran in."""

from collections.abc import Sequence

import attrs

from anyio_events import ToolCall
from anyio_events.provider import AssistantTurn, Request, ServerItem, ToolResultsTurn, Turn

#: The type of the server item in which the decoder keeps a container's id. It is no block of the API's.
CONTAINER = "container"


def waiting_container(request: Request) -> str | None:
    """The container in which the server's code may be waiting for our tools' results, until the user speaks again."""
    model = request.model
    for message in reversed(request.context.messages):
        if message.role == "user":
            break
        if message.role == "assistant" and message.server_items and message.provider == model.provider:
            item = message.server_items[-1]
            if _is_container(item) and message.model == model.id:
                return str(item.data.get("id"))
    return None


def without_unpaired_items(turns: Sequence[Turn]) -> Sequence[Turn]:
    """A server's call and its result may be in different replies. Either is refused without the other.

    A call may wait for its result only until the user speaks: in a last reply that was paused, or while the server's
    code is calling our own tools.
    """
    replies = [(index, turn) for index, turn in enumerate(turns) if isinstance(turn, AssistantTurn)]
    items = [(index, part) for index, turn in replies for part in turn.content if isinstance(part, ServerItem)]
    if not items and not any(
        isinstance(part, ToolCall) and part.replay for _, turn in replies for part in turn.content
    ):
        return turns
    answered = {str(item.data["tool_use_id"]) for _, item in items if "tool_use_id" in item.data}
    waiting_from = _start_of_last_exchange(turns)
    calls = {
        call_id
        for index, item in items
        if (call_id := _call_id(item)) is not None and (call_id in answered or index >= waiting_from)
    }

    def is_sent(item: ServerItem) -> bool:
        call_id = item.data.get("tool_use_id") or _call_id(item)
        return not _is_container(item) if call_id is None else str(call_id) in calls

    kept: list[Turn] = []
    for turn in turns:
        if not isinstance(turn, AssistantTurn):
            kept.append(turn)
        elif parts := [part for part in turn.content if not isinstance(part, ServerItem) or is_sent(part)]:
            kept.append(AssistantTurn([_direct(part, calls) if isinstance(part, ToolCall) else part for part in parts]))
    return kept


def _call_id(item: ServerItem) -> str | None:
    return str(item.data.get("id")) if str(item.data.get("type")).endswith("tool_use") else None


def _start_of_last_exchange(turns: Sequence[Turn]) -> int:
    """The index of the first turn after which the user's side will have nothing but tools' results."""
    start, last = len(turns), turns[-1]
    if isinstance(last, AssistantTurn):
        blocks = [part for part in last.content if not (isinstance(part, ServerItem) and _is_container(part))]
        # Any other last reply is followed by a word from the user.
        if blocks and isinstance(blocks[-1], ServerItem):
            start -= 1
    while start >= 2 and _is_only_results(turns[start - 1]):
        start -= 2
    return start


def _is_only_results(turn: Turn) -> bool:
    """An error can hold only text, so its files are sent after it, as the user's."""
    return isinstance(turn, ToolResultsTurn) and all(
        part.type == "text" for result in turn.results if result.is_error for part in result.content
    )


def _is_container(item: ServerItem) -> bool:
    return item.data.get("type") == CONTAINER


def _direct(call: ToolCall, server_calls: set[str]) -> ToolCall:
    """A call from the server's code becomes the model's own if that code isn't sent."""
    replay = dict(call.replay or {})
    caller = replay.pop("caller", None)
    if not isinstance(caller, dict) or str(caller.get("tool_id")) in server_calls:
        return call
    return attrs.evolve(call, replay=replay)
