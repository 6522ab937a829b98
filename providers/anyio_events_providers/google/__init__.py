"""Google's generateContent API, on the Gemini API and on Vertex AI."""

from anyio_events.provider import Wire

from ._decoder import GoogleDecoder, read_whole
from ._framer import GoogleFramer
from ._options import GoogleOptions
from ._request import build_request
from ._vertex import authorize_vertex

__all__ = ["WIRE", "GoogleOptions", "authorize_vertex"]

WIRE = Wire(
    "google-generative-ai",
    build_request,
    GoogleDecoder,
    GoogleFramer,
    GoogleOptions,
    "x-goog-api-key",
    read_whole=read_whole,
    web_search=True,
)
