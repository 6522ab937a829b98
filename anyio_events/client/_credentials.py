"""Finds a request's key and the headers that the environment names, and knows whom a key was meant for."""

import inspect
import os
import re
from collections.abc import Callable, Iterable

import anyio
from anyio import to_thread

from ..llm import Model, ReplyError
from ._providers import Vendor
from ._registry import resolve_model
from ._seam import members
from ._settings import ApiKey

type Address = tuple[str, str]


def address_of(model: Model) -> Address:
    """Who gets an ``api_key=`` that is given with ``model``: the vendor, scheme, host and port of its first member.

    A gateway and the vendor behind it share a name, but not their keys.
    """
    first = resolve_model(members(model)[0])
    origin = re.match("[^/]*//[^/?#]*", first.base_url or "")
    return first.provider, origin[0] if origin else ""


def from_environment(variables: Iterable[str]) -> str | None:
    """The first of ``variables`` that isn't blank. Values that were read from files end in a newline."""
    for name in variables:
        if value := os.environ.get(name, "").strip():
            return value
    return None


def environment_headers(vendor: Vendor) -> dict[str, str]:
    """The headers that the vendor's variables ask for."""
    headers = {}
    for header, variable in vendor.header_variables.items():
        if value := from_environment([variable]):
            headers[header.lower()] = value
    if vendor.custom_headers_variable:
        for line in os.environ.get(vendor.custom_headers_variable, "").splitlines():
            name, colon, value = line.partition(":")
            if colon:
                headers[name.strip().lower()] = value.strip()
    return headers


async def run_blocking[T](function: Callable[[], T]) -> T:
    """Call ``function`` in a worker thread, say to fetch a token. Cancelling doesn't wait for the thread.

    It doesn't queue for anyio's default limiter, which an agent's sync tools may have used up.
    """
    return await to_thread.run_sync(function, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))


async def read_key(api_key: ApiKey) -> str:
    """The key itself, or what its function gives."""
    if isinstance(api_key, str):
        return api_key.strip()
    try:
        key = api_key() if inspect.iscoroutinefunction(api_key) else await run_blocking(api_key)
        key = await key if inspect.isawaitable(key) else key
    except Exception as error:
        raise ReplyError(f"the api_key function raised {type(error).__name__}: {error}", "auth") from error
    if not isinstance(key, str):
        raise ReplyError(f"the api_key function must return a str, not {type(key).__name__}", "auth")
    return key.strip()
