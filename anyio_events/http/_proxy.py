"""Which proxy the environment or the system's settings name for an origin."""

import contextlib
import ipaddress
import os
import re
import sys
from typing import NamedTuple
from urllib.parse import quote

from ._errors import HttpError
from ._request import Origin, parse_url

_VARIABLES = {
    "http": ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"),
    "https": ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"),
}
_HAS_SYSTEM_SETTINGS = sys.platform in ("darwin", "win32")
_SOCKS_SCHEMES = ("socks5", "socks5h")
_SOCKS_PORT = 1080

# A proxy's URL has no path, so all that comes before its last "@" is the user name and password, whatever they hold.
_split_url = re.compile(r"(?:([a-zA-Z0-9]+)://)?(.*@)?(.*)", re.DOTALL).findall


class Proxy(NamedTuple):
    """A proxy. Its ``str`` names it for a message, and its ``repr`` holds no credentials either.

    Attributes:
        credentials: The value of the ``Proxy-Authorization`` header.
        url: Its whole URL, with the user name and password percent-encoded.
    """

    origin: Origin
    credentials: str | None
    url: str

    @property
    def is_socks(self) -> bool:
        return self.origin.scheme in _SOCKS_SCHEMES

    def __repr__(self) -> str:
        return f"the proxy {self.origin}"


class Proxies:
    """Finds the proxy for each origin. The search is slow, so it is made again only when a variable has changed."""

    def __init__(self) -> None:
        self._found: dict[Origin, tuple[list[str | None], Proxy | None]] = {}

    def find(self, origin: Origin) -> Proxy | None:
        names = _VARIABLES[origin.scheme]
        if not (_HAS_SYSTEM_SETTINGS or any(map(os.environ.get, names[:4]))):
            return None
        values = [*map(os.environ.get, names)]
        found = self._found.get(origin)
        if found is None or found[0] != values:
            found = self._found[origin] = values, _search(origin)
        return found[1]


def _search(origin: Origin) -> Proxy | None:
    import urllib.request  # slow to import

    settings = urllib.request.getproxies()  # the environment's, or else those of macOS or Windows
    url = settings.get(origin.scheme) or settings.get("all")
    if not url or any(_covers(entry.strip(), origin) for entry in settings.get("no", "").split(",")):
        return None
    # Browsers keep this machine's own servers off the system's proxy, so its list of exceptions often lacks them.
    if not urllib.request.getproxies_environment() and (
        any(_covers(entry, origin) for entry in ("localhost", "127.0.0.0/8", "::1"))
        or urllib.request.proxy_bypass(origin.host)
    ):
        return None
    try:
        return _parse(url.strip())
    except HttpError as error:
        message = f"{origin.scheme.upper()}_PROXY or ALL_PROXY is not a valid http, https or socks5 URL: {error}"
        raise HttpError(message, "invalid_request") from None


def _covers(entry: str, origin: Origin) -> bool:
    """Whether a ``NO_PROXY`` entry (``*``, a network, or a domain with optional scheme and port) fits."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(origin.host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    domain = entry.lower().removeprefix(f"{origin.scheme}://").rstrip("/").lstrip("*.")
    return entry == "*" or any(f".{name}".endswith(f".{domain}") for name in (origin.host, str(origin)) if domain)


def _parse(text: str) -> Proxy:
    scheme, user_info, address = _split_url(text)[0]
    scheme = scheme.lower() or "http"
    if user_info:
        user_info = quote(os.fsencode(user_info.removesuffix("@")), safe="%:") + "@"
    is_socks = scheme in _SOCKS_SCHEMES
    url = parse_url(f"{'http' if is_socks else scheme}://{user_info}{address}")
    _, host, port = url.origin
    if is_socks and not address.rstrip("/").endswith(f":{port}"):
        port = _SOCKS_PORT
    origin = Origin(scheme, host, port)
    return Proxy(origin, url.credentials, f"{scheme}://{user_info}{origin}")
