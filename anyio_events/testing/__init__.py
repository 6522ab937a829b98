"""Test code that uses models, with no key and no network. Importing this needs neither pytest nor Hypothesis."""

from ._encoders import encode_reply
from ._model import ScriptedModel
from ._protocol import check_protocol
from ._responses import ServerRequest, ServerResponse
from ._script import ScriptedReply
from ._server import LoopbackServer
from ._wire_check import check_wire
from ._wrapper_check import check_wrapper

__all__ = [
    "LoopbackServer",
    "ScriptedModel",
    "ScriptedReply",
    "ServerRequest",
    "ServerResponse",
    "check_protocol",
    "check_wire",
    "check_wrapper",
    "encode_reply",
]
