"""The ``anthropic-messages`` wire."""

from anyio_events.provider import Wire

from ._decoder import MessagesDecoder
from ._options import AnthropicOptions
from ._request import build_request

__all__ = ["WIRE", "AnthropicOptions"]

WIRE = Wire("anthropic-messages", build_request, MessagesDecoder, options=AnthropicOptions, key_header="x-api-key")
