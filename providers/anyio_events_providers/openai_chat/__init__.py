"""OpenAI's Chat Completions API, which most other vendors and local servers speak too."""

from anyio_events.provider import Wire

from ._decoder import ChatDecoder, read_whole
from ._options import OpenAIChatOptions
from ._request import build_request

__all__ = ["WIRE", "OpenAIChatOptions"]

WIRE = Wire(
    "openai-completions", build_request, ChatDecoder, options=OpenAIChatOptions, read_whole=read_whole, web_search=True
)
