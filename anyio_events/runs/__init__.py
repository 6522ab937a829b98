"""Runs that outlive their request: any worker can follow or stop one, and it ends properly if its worker dies.

Using them needs the extra ``serve``.
"""

from ._chat import Chat, History
from ._errors import ChatBusyError, NotAwaitingError, RunError, UnavailableError, UnknownMessageError
from ._follower import Follower, RunEvent
from ._marks import ChatMessage
from ._run import Run
from ._runs import ChatInfo, Runs
from ._starting import AgentFactory

__all__ = [
    "AgentFactory",
    "Chat",
    "ChatBusyError",
    "ChatInfo",
    "ChatMessage",
    "Follower",
    "History",
    "NotAwaitingError",
    "Run",
    "RunError",
    "RunEvent",
    "Runs",
    "UnavailableError",
    "UnknownMessageError",
]
