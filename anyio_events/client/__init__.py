"""The entry points, the seam through which any model writes a reply, HTTP on that seam, and models made of models."""

from ._client import Client, ContextLike, complete, complete_simple, stream, stream_any, stream_simple
from ._credentials import address_of, run_blocking
from ._limited import LimitedModel
from ._observers import ReplyObserver, reply_observers
from ._providers import Decoder, Framer, HttpModel, Outgoing, Vendor, Wire, WireRequest, has_own_address
from ._registry import find_vendor, get_model, get_wire, list_vendors, resolve_model
from ._seam import Call, InProcessModel, members
from ._settings import (
    AnySettings,
    ApiKey,
    CommonSettings,
    ResponseInfo,
    Settings,
    SimpleSettings,
    WireSettings,
    check_settings,
)
from ._sse import MAX_EVENT_BYTES, SSEFramer
from ._transforms import Sentences, TextTransform, transform_text
from ._wrappers import ConfiguredModel, FallbackModel, TransformedModel, WrapperModel

__all__ = [
    "MAX_EVENT_BYTES",
    "AnySettings",
    "ApiKey",
    "Call",
    "Client",
    "CommonSettings",
    "ConfiguredModel",
    "ContextLike",
    "Decoder",
    "FallbackModel",
    "Framer",
    "HttpModel",
    "InProcessModel",
    "LimitedModel",
    "Outgoing",
    "ReplyObserver",
    "ResponseInfo",
    "SSEFramer",
    "Sentences",
    "Settings",
    "SimpleSettings",
    "TextTransform",
    "TransformedModel",
    "Vendor",
    "Wire",
    "WireRequest",
    "WireSettings",
    "WrapperModel",
    "address_of",
    "check_settings",
    "complete",
    "complete_simple",
    "find_vendor",
    "get_model",
    "get_wire",
    "has_own_address",
    "list_vendors",
    "members",
    "reply_observers",
    "resolve_model",
    "run_blocking",
    "stream",
    "stream_any",
    "stream_simple",
    "transform_text",
]
