"""Finds a request's key, puts it in place, and keeps it out of error messages."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Mapping

import attrs
from anyio import to_thread

from ..llm import ReplyError
from ._providers import Outgoing, Vendor, Wire
from ._settings import ApiKey

_KEY_HEADERS = frozenset({"authorization", "api-key", "x-api-key", "x-goog-api-key"})


async def authorize(outgoing: Outgoing, api_key: ApiKey | None, wire: Wire, vendor: Vendor) -> Outgoing:
    header = vendor.key_header or wire.key_header
    key = await _call(api_key) if callable(api_key) else api_key
    in_headers = header in outgoing.headers or not _KEY_HEADERS.isdisjoint(outgoing.headers)
    if key is None and not in_headers:
        key = next(filter(None, map(os.environ.get, vendor.key_variables)), None)
    # Keys that were read from files end in a newline.
    key = (key or "").strip() or None
    if key is None and vendor.key_required and not in_headers:
        raise ReplyError(f"no key for {vendor.name}: set {' or '.join(vendor.key_variables)}, or pass api_key=", "auth")

    outgoing = attrs.evolve(outgoing, key=key)
    if vendor.authorize is not None:
        outgoing = await vendor.authorize(outgoing)
    if outgoing.key is None:
        return outgoing
    value = f"Bearer {outgoing.key}" if header == "authorization" else outgoing.key
    return attrs.evolve(outgoing, headers={header: value, **outgoing.headers})


async def _call(function: ApiKey) -> str:
    assert callable(function)
    try:
        # A sync function may fetch a token over the network.
        in_loop = inspect.iscoroutinefunction(function)
        key = function() if in_loop else await to_thread.run_sync(function, abandon_on_cancel=True)
        key = await key if inspect.isawaitable(key) else key
    except Exception as error:
        raise ReplyError(f"the api_key function raised {type(error).__name__}: {error}", "auth") from error
    if not isinstance(key, str):
        raise ReplyError(f"the api_key function must return a str, not {type(key).__name__}", "auth")
    return key


def without_secrets(message: str, headers: Mapping[str, str], url: str) -> str:
    """Servers quote keys back in their errors."""
    secrets = [value for name, value in headers.items() if re.search("auth|key|token|secret|cookie", name)]
    secrets += re.findall(r"(?i)//[^/:]*:([^/]*)@", url) + re.findall(r"(?i)[?&][^=&]*(?:key|token)=([^&]*)", url)
    for secret in secrets:
        secret = secret.removeprefix("Bearer ").strip()
        if len(secret) >= 8:
            message = message.replace(secret, "[redacted]")
        elif secret:  # a placeholder such as "x" mustn't eat the letters of other words
            message = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", "[redacted]", message)
    return message
