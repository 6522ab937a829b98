"""Ending a run that its worker has left: it died, froze for longer than the lease, or gave the run up.

The steps shut the old worker out first, and each can be repeated if this worker fails too:

1. Take the lease over. The old worker can no longer renew it, or end the run.
2. Seal the log. It can add no more events, so no reader will ever see more than we are about to read.
3. Add an entry to the session. Its next write is for the position that this takes, and fails.
4. Add what the log has and the session lacks.
5. End the run with no terminal event. Each follower then ends what is open.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from ..agent import AgentEvent, MessageEndEvent, ToolExecutionEndEvent
from ..harness import Entry, Session
from ..llm import AssistantMessage, Message, ToolResultMessage
from ._ending import rebuild
from ._log import Chunk, Log, Page
from ._marks import RECOVERED, mark_in


async def seal(log: Log, run_id: str) -> list[bytes]:
    """Seal a run's log, and return its chunks, up to the seal."""
    chunks: list[bytes] = []
    while not chunks or chunks[-1]:
        if page := await log.read([Page(run_id, len(chunks) + 1)]):
            chunks += [chunk.data for chunk in page]
        elif not await log.append([Chunk(run_id, len(chunks) + 1, b"")]):
            chunks.append(b"")
        elif not await log.read([Page(run_id, len(chunks) + 1, 1)]):
            break  # It wasn't the old worker that came first: the log itself is gone.
    return chunks


async def restore(session: Session, run_id: str, chunks: Sequence[bytes]) -> None:
    """Steps 3 and 4. Raises :class:`SessionConflictError` if the old worker wrote once more before step 3."""
    await session.load_history()
    await session.append_custom(RECOVERED, {"run": run_id})
    since_mark = list(takewhile(lambda entry: (mark_in(entry) or {}).get("run") != run_id, session.entries()[::-1]))
    logged, closing = rebuild(line for chunk in chunks for line in chunk.splitlines())

    # A message is stored before its end is logged, so the session may well have more replies than the log.
    replies = _replies([*logged, *closing])
    for reply in replies[sum(isinstance(entry.message, AssistantMessage) for entry in since_mark) :]:
        if reply.content:  # An empty one only tells followers of the failure, and would end a pause that was stored.
            await session.append_message(reply)
    for result in list(_unstored_results(session.recent_entries(), logged)):
        await session.append_message(result)


def _replies(events: Sequence[AgentEvent]) -> list[AssistantMessage]:
    ended = (event.message for event in events if isinstance(event, MessageEndEvent))
    return [message for message in ended if isinstance(message, AssistantMessage)]


def _unstored_results(newest_first: Iterator[Entry], logged: Sequence[AgentEvent]) -> Iterator[Message]:
    """Results are stored in the order of their calls, so a reader may have seen one that still waited for its turn."""
    answered = set()
    for entry in newest_first:
        if isinstance(entry.message, ToolResultMessage):
            answered.add(entry.message.tool_call_id)
        elif entry.type == "message":
            break
    else:
        return
    last_turn = takewhile(lambda event: event.type != "turn_start", reversed(logged))
    finished = {event.tool_call_id: event.result for event in last_turn if isinstance(event, ToolExecutionEndEvent)}
    for call in entry.message.tool_calls if isinstance(entry.message, AssistantMessage) else ():
        if call.id not in answered and (result := finished.get(call.id)) is not None:
            yield ToolResultMessage(call.id, call.name, result.content, result.is_error, result.details)
