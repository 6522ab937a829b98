"""Reads addresses from the environment as the vendors' SDKs do, and completes requests that need no cloud library."""

import os
import re
from collections.abc import Callable
from urllib.parse import urlsplit

import attrs

from anyio_events import ReplyError
from anyio_events.provider import Outgoing

GEMINI_ADDRESS = "https://generativelanguage.googleapis.com"
GEMINI_KEYS = ("GOOGLE_API_KEY", "GEMINI_API_KEY")

_JWT = r"eyJ[\w-]+\.[\w-]+\.[\w-]+"


def variable(*names: str) -> str:
    """The first of these environment variables that isn't blank, or an empty string."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def ending_in(path: str) -> Callable[[str, str], str]:
    """Reads the address of an SDK that adds ``path`` itself. Older releases wanted it given, so it may be there."""

    def read(name: str, value: str) -> str:
        base, mark, query = value.partition("?")
        return base.rstrip("/").removesuffix(path) + path + mark + query

    return read


def ollama_address(name: str, value: str) -> str:
    """``OLLAMA_HOST`` may lack a scheme or a host. Only without a scheme is the port 11434 by default."""
    scheme, separator, rest = value.partition("://") if "://" in value else ("http", "", value)
    server, slash, path = rest.partition("/")
    server = server.removesuffix(":")
    if not server or server.startswith(":"):
        server = f"127.0.0.1{server}"
    if not separator and not re.search(r":[0-9]+$", server):
        server += ":11434"
    return ending_in("/v1")(name, f"{scheme}://{server}{slash}{path}")


def foundry_address(name: str, value: str) -> str:
    if name != "ANTHROPIC_FOUNDRY_RESOURCE":
        return value
    # It becomes part of the host that the key is sent to.
    if not re.fullmatch(r"[a-zA-Z0-9-]+", value):
        raise ValueError(f"{name} must be the name of a resource; an address goes in ANTHROPIC_FOUNDRY_BASE_URL")
    return f"https://{value}.services.ai.azure.com/anthropic"


async def authorize_azure(outgoing: Outgoing) -> Outgoing:
    """Add the API's path to a resource's address, and send an Entra token as a bearer token."""
    if not outgoing.base_url:
        raise ReplyError("no address for azure: set AZURE_OPENAI_ENDPOINT, or pass base_url=", "invalid_request")
    url = urlsplit(outgoing.base_url)
    if url.path.rstrip("/") in ("", "/openai"):
        outgoing = attrs.evolve(outgoing, base_url=url._replace(path="/openai/v1").geturl())
    is_token = outgoing.key == variable("AZURE_OPENAI_AD_TOKEN") or re.fullmatch(_JWT, outgoing.key or "")
    return as_bearer(outgoing) if is_token else outgoing


async def authorize_foundry(outgoing: Outgoing) -> Outgoing:
    """Send an Entra token as a bearer token, and a key under Azure's name for it as well as Anthropic's."""
    if not outgoing.base_url:
        raise ReplyError(
            "no address for anthropic-foundry: set ANTHROPIC_FOUNDRY_RESOURCE, or pass base_url=", "invalid_request"
        )
    if outgoing.key is None:
        return outgoing
    if re.fullmatch(_JWT, outgoing.key):
        return as_bearer(outgoing)
    return attrs.evolve(outgoing, headers={**outgoing.headers, "api-key": outgoing.key, "x-api-key": outgoing.key})


async def authorize_gemini(outgoing: Outgoing) -> Outgoing:
    """Use the version of the API that the environment asks for, and keep a key for Vertex AI's gateway from Google."""
    # In such an environment, Google's SDK sends this key to the gateway.
    uses_gateway = prefers_vertex() and variable("GOOGLE_VERTEX_BASE_URL")
    if uses_gateway and outgoing.base_url == GEMINI_ADDRESS and outgoing.key == variable(*GEMINI_KEYS):
        raise ReplyError(
            "this environment sends GOOGLE_API_KEY to GOOGLE_VERTEX_BASE_URL; name the model google-vertex/..., "
            "or pass the Gemini API's own key as api_key=",
            "auth",
        )
    if (version := gemini_version()) and outgoing.path.startswith("/v1beta/"):
        return attrs.evolve(outgoing, path=f"/{version}{outgoing.path.removeprefix('/v1beta')}")
    return outgoing


def prefers_vertex() -> bool:
    """Whether the environment tells Google's SDK to use Vertex AI instead of the Gemini API."""
    return variable("GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI").lower() in ("true", "1")


def gemini_version() -> str | None:
    """``GOOGLE_GENAI_API_VERSION``. Its value ``beta`` is our default."""
    version = variable("GOOGLE_GENAI_API_VERSION")
    if version in ("", "beta"):
        return None
    if not re.fullmatch(r"v[0-9a-z]+", version):
        raise ReplyError("GOOGLE_GENAI_API_VERSION must be a version such as v1", "invalid_request")
    return version


def as_bearer(outgoing: Outgoing) -> Outgoing:
    """The request with its key sent as a bearer token, instead of in the key's own header."""
    return attrs.evolve(outgoing, key=None, headers={"authorization": f"Bearer {outgoing.key}", **outgoing.headers})
