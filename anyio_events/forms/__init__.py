"""The events of replies and runs as JSON objects, and back. The relay sends these, and a run's log stores them."""

from ._forms import TERMINAL, Forms, Secret
from ._rebuild import ReplyRebuilder, RunRebuilder

__all__ = ["TERMINAL", "Forms", "ReplyRebuilder", "RunRebuilder", "Secret"]
