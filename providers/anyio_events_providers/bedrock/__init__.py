"""The ``bedrock-converse-stream`` wire, and the way into Amazon Bedrock."""

from anyio_events.provider import Wire

from ._authorize import authorize
from ._decoder import ConverseDecoder
from ._framer import EventStreamFramer
from ._options import BedrockOptions
from ._request import build_request
from ._whole import read_whole

__all__ = ["WIRE", "BedrockOptions", "authorize"]

WIRE = Wire(
    "bedrock-converse-stream", build_request, ConverseDecoder, EventStreamFramer, BedrockOptions, read_whole=read_whole
)
