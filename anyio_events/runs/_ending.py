"""The events that end a run which broke off. No I/O."""

from collections.abc import Iterable

import msgspec

from ..agent import AgentEvent
from ..forms import Forms, RunRebuilder
from ..llm import ReplyError, encode_json


def rebuild(lines: Iterable[bytes]) -> tuple[list[AgentEvent], list[AgentEvent]]:
    """The events of a log, and those that end all that it leaves open, such as a failed reply with its text so far."""
    logged: list[AgentEvent] = []
    rebuilder = RunRebuilder(logged.append)
    for line in lines:
        rebuilder.feed(msgspec.json.decode(line))
    count = len(logged)
    rebuilder.cut(ReplyError("the run was cut off: its worker stopped, or could not store it", "truncated"))
    return logged[:count], logged[count:]


def closing_lines(lines: Iterable[bytes], forms: Forms) -> list[bytes]:
    """What follows ``lines``, up to the terminal event. Every follower of a sealed log makes the same events."""
    return [encode_json(form) for form in map(forms.of, rebuild(lines)[1]) if form is not None]
