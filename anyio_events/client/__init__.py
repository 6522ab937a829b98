"""The entry points, the registry of providers, and one HTTP exchange with its retries and timeouts."""

from ._client import Client, complete, complete_simple, stream, stream_simple
from ._exchange import Exchange
from ._hooks import call_hook
from ._providers import Decoder, Framer, Outgoing, Vendor, Wire, WireRequest
from ._registry import find_vendor, get_model, get_wire, list_vendors, resolve_model
from ._settings import ApiKey, ResponseInfo, Settings, SimpleSettings, WireSettings, check_settings
from ._sse import MAX_EVENT_BYTES, SSEFramer

__all__ = [
    "MAX_EVENT_BYTES",
    "ApiKey",
    "Client",
    "Decoder",
    "Exchange",
    "Framer",
    "Outgoing",
    "ResponseInfo",
    "SSEFramer",
    "Settings",
    "SimpleSettings",
    "Vendor",
    "Wire",
    "WireRequest",
    "WireSettings",
    "call_hook",
    "check_settings",
    "complete",
    "complete_simple",
    "find_vendor",
    "get_model",
    "get_wire",
    "list_vendors",
    "resolve_model",
    "stream",
    "stream_simple",
]
