"""The ``anthropic-messages`` wire."""

from anyio_events.provider import Wire

from ._decoder import MessagesDecoder, read_whole
from ._options import AnthropicOptions
from ._request import build_request
from ._tools import API, BASH, TEXT_EDITOR

__all__ = ["BASH", "TEXT_EDITOR", "WIRE", "AnthropicOptions"]

WIRE = Wire(
    API,
    build_request,
    MessagesDecoder,
    options=AnthropicOptions,
    key_header="x-api-key",
    read_whole=read_whole,
    web_search=True,
)
