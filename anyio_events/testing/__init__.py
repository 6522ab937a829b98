"""Test code that uses models, with no key and no network. Importing this needs neither pytest nor Hypothesis."""

from ._model import ScriptedModel
from ._protocol import check_protocol
from ._script import ScriptedReply

__all__ = ["ScriptedModel", "ScriptedReply", "check_protocol"]
