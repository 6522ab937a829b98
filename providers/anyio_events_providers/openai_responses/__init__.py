"""OpenAI's Responses API, which Azure and xAI speak too."""

from anyio_events.provider import Wire

from ._decoder import ResponsesDecoder, read_whole
from ._options import OpenAIResponsesOptions
from ._request import build_request

__all__ = ["WIRE", "OpenAIResponsesOptions"]

WIRE = Wire(
    "openai-responses",
    build_request,
    ResponsesDecoder,
    options=OpenAIResponsesOptions,
    read_whole=read_whole,
    web_search=True,
)
