"""Which proxy the environment names for an origin, and httpx's stock transport to reach it."""

import contextlib
import ipaddress
import os
import ssl
import urllib.request

import httpx

from ._errors import HttpError
from ._request import Origin
from ._tls import default_ssl_context

_VARIABLES = {
    "http": ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"),
    "https": ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"),
}


def proxy_for(origin: Origin) -> str | None:
    if not any(map(os.environ.get, _VARIABLES[origin.scheme])):
        return None  # The full search decodes the whole environment.
    proxies = urllib.request.getproxies_environment()
    proxy = proxies.get(origin.scheme) or proxies.get("all")
    if not proxy or any(_covers(entry.strip(), origin) for entry in proxies.get("no", "").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, origin: Origin) -> bool:
    """Whether a ``NO_PROXY`` entry (``*``, a network, or a domain with optional scheme and port) fits."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(origin.host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    domain = entry.lower().removeprefix(f"{origin.scheme}://").rstrip("/").lstrip("*.")
    return entry == "*" or any(f".{name}".endswith(f".{domain}") for name in (origin.host, str(origin)) if domain)


async def proxy_transport(proxy: str, origin: Origin, context: ssl.SSLContext | None) -> httpx.AsyncHTTPTransport:
    """Make a transport for one request: its connections could not be closed once their loop has gone."""
    secure_proxy = proxy.lower().startswith("https:")
    if context is None:
        needs_tls = secure_proxy or origin.scheme == "https"
        # Given no context, httpx would load the certificates even for plain HTTP.
        context = await default_ssl_context() if needs_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        route = httpx.Proxy(proxy, ssl_context=context if secure_proxy else None)
        if route.url.host and 0 < (route.url.port or 80) < 65536:
            return httpx.AsyncHTTPTransport(proxy=route, verify=context)
    except ImportError:
        raise HttpError("a SOCKS proxy needs: pip install 'httpx[socks]'", "invalid_request") from None
    except (ValueError, httpx.InvalidURL):
        pass  # Their text may quote the proxy's password.
    message = f"{origin.scheme.upper()}_PROXY or ALL_PROXY is not a valid http, https or socks5 URL"
    raise HttpError(message, "invalid_request")
