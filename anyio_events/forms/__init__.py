"""The events of replies and runs as JSON objects, and back. The relay sends these, and a run's log stores them."""

from ._forms import DENIED, Forms, Secret, revealed_error
from ._rebuild import ReplyRebuilder, RunRebuilder

__all__ = ["DENIED", "Forms", "ReplyRebuilder", "RunRebuilder", "Secret", "revealed_error"]
