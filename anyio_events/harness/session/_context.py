"""What the entries of a context give the model, by the rules that pi 1.12 added to the format. No I/O.

- A ``context_edit`` entry replaces the content of an earlier message, or takes that message out.
- A compaction's ``systemMessage`` stands for all the system messages before it, also for those among what it kept.
"""

from collections.abc import Iterable, Sequence

import attrs

from ...llm import SystemMessage, Tool
from ._entries import Entry, edited, system_message_in


def entries_with_messages(context: Sequence[Entry]) -> list[Entry]:
    """Those of ``context`` that give a message, each with the message that it gives now."""
    edits = {edit["targetId"]: edit for edit in (entry.data for entry in context if entry.type == "context_edit")}
    if edits:
        context = [edited(each, edits[each.id].get("replacement")) if each.id in edits else each for each in context]
    if context and (compaction := context[0]).type == "compaction" and (system := system_message_in(compaction.data)):
        kept = next((index for index, entry in enumerate(context) if entry.parent_id == compaction.id), len(context))
        said = [each for each in context[1:kept] if each.type != "compaction" and not _is_system(each)]
        context = [attrs.evolve(compaction, message=system), compaction, *said, *context[kept:]]
    return [entry for entry in context if entry.message is not None]


def _is_system(entry: Entry) -> bool:
    return isinstance(entry.message, SystemMessage)


def one_system_message(entries: Iterable[Entry]) -> SystemMessage | None:
    """A message that does what all the system messages in ``entries`` do, or None if there are none."""
    messages: list[SystemMessage] = [entry.message for entry in entries if _is_system(entry)]
    sections: dict[str, str | None] = {}
    tools: dict[str, Tool] = {}
    removed: list[str] = []
    for message in messages:
        sections |= message.sections
        removed += message.tools_removed
        tools = {name: tool for name, tool in tools.items() if name not in message.tools_removed}
        tools |= {tool.name: tool for tool in message.tools_added}
    text = "\n\n".join(message.text for message in messages if message.text)
    return SystemMessage(text or (), sections, tuple(tools.values()), tuple(removed)) if messages else None
