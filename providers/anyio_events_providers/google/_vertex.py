"""Finds Vertex AI's address, and a token for a request that has no key, for Gemini and for Claude."""

import functools
import re
import threading
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import attrs

from anyio_events import ReplyError
from anyio_events.provider import Outgoing, run_blocking

from .._addresses import GEMINI_KEYS, as_bearer, gemini_version, prefers_vertex, variable
from .._catalogue import load_catalogue

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_LOCATION_IN_HOST = r"([a-z0-9-]+)-aiplatform\.googleapis\.com|aiplatform\.([a-z]+)\.rep\.googleapis\.com"
_NO_KEY = "no credentials for Vertex AI: pass api_key= (for Gemini, GOOGLE_CLOUD_API_KEY will do), or"

# Streams that start together share one refresh.
_refresh_lock = threading.Lock()


async def authorize_vertex(outgoing: Outgoing) -> Outgoing:
    """Complete a request to Vertex AI. It suits ``Vendor.authorize``.

    The project is ``GOOGLE_CLOUD_PROJECT``, or else that of the credentials; an API key needs none. The location is
    that of the base URL if it is Google's, or else ``GOOGLE_CLOUD_LOCATION``, or ``global``. A key that is an OAuth
    access token is sent as one. A request with no key gets a token from google-auth, in a worker thread, and the
    token is kept until it expires. Cancelling doesn't wait for that thread.

    Raises:
        ReplyError: There are no credentials, or there is no project.
    """
    route = re.fullmatch(r"(/v1beta)?/models/([^/]*)(:.*)", outgoing.path)
    if route is None:
        raise ReplyError("Vertex AI takes a model's id, or its whole name from 'projects/' on", "invalid_request")
    model, method = unquote(route[2]), route[3]
    if model in load_catalogue("anthropic-vertex"):
        raise ReplyError(f"Claude on Vertex AI is named anthropic-vertex/{model}", "invalid_request")
    version = f"/{gemini_version() or 'v1beta1'}" if route[1] else ""
    location = _location(outgoing.base_url, model, "GOOGLE_CLOUD_LOCATION")
    project = variable("GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")

    if outgoing.key is None and "authorization" not in outgoing.headers:
        outgoing = attrs.evolve(outgoing, key=_express_key())
    if outgoing.key is not None and outgoing.key.startswith("ya29."):
        outgoing = as_bearer(outgoing)
    has_api_key = outgoing.key is not None or "x-goog-api-key" in outgoing.headers
    if not has_api_key:
        outgoing, project = await _with_token(outgoing, project)

    if model.startswith("projects/"):  # a tuned model's endpoint
        name = "/".join(quote(step, safe="") for step in model.split("/") if step.strip("."))
    elif project:
        name = f"projects/{quote(project, safe=':')}/locations/{location}/publishers/google/models/{route[2]}"
    elif has_api_key:
        name = f"publishers/google/models/{route[2]}"
    else:
        raise ReplyError("no project for Vertex AI: set GOOGLE_CLOUD_PROJECT", "auth")
    base_url = outgoing.base_url or f"https://{_host(location)}"
    return attrs.evolve(outgoing, base_url=base_url, path=f"{version}/{name}{method}")


async def authorize_claude(outgoing: Outgoing) -> Outgoing:
    """Complete a request to Claude on Vertex AI. Anthropic's variables come before Google's, and a key is a token."""
    location = _location(outgoing.base_url, "", "CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION")
    project = variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")
    if outgoing.key is None:
        outgoing, project = await _with_token(outgoing, project)
    if not project:
        raise ReplyError("no project for Vertex AI: set ANTHROPIC_VERTEX_PROJECT_ID", "auth")
    path = f"/projects/{quote(project, safe=':')}/locations/{location}{outgoing.path}"
    return attrs.evolve(outgoing, base_url=outgoing.base_url or f"https://{_host(location)}/v1", path=path)


def _express_key() -> str | None:
    """The Gemini API's key, which Google's SDK also sends to Vertex AI when there is no project or location.

    That is taken only from an environment that is set up for Vertex AI: elsewhere, it is a key for the other service.
    """
    for_vertex = prefers_vertex() or variable("GOOGLE_VERTEX_BASE_URL")
    if for_vertex and not variable("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"):
        return variable(*GEMINI_KEYS) or None
    return None


async def _with_token(outgoing: Outgoing, project: str) -> tuple[Outgoing, str]:
    """The request with a token, and ``project`` or else that of the credentials."""
    if "authorization" in outgoing.headers:
        return outgoing, project
    headers, found_project = await run_blocking(_default_credentials)
    return attrs.evolve(outgoing, headers={**headers, **outgoing.headers}), project or found_project


def _location(base_url: str | None, model: str, *variables: str) -> str:
    if in_host := re.fullmatch(_LOCATION_IN_HOST, urlsplit(base_url or "").hostname or ""):
        return in_host[1] or in_host[2]
    in_name = re.match(r"projects/[^/]+/locations/([^/]+)/", model)
    location = in_name[1] if in_name else variable(*variables) or "global"
    # It becomes part of the host that the token is sent to.
    if not re.fullmatch(r"[a-z][a-z0-9-]*", location):
        raise ReplyError(f"{location!r} is not a location such as us-central1: check {' and '.join(variables)}", "auth")
    return location


def _host(location: str) -> str:
    if location in ("us", "eu"):
        return f"aiplatform.{location}.rep.googleapis.com"
    return "aiplatform.googleapis.com" if location == "global" else f"{location}-aiplatform.googleapis.com"


def _default_credentials() -> tuple[dict[str, str], str]:
    """The headers and the project of the application's default credentials. It blocks."""
    try:
        from google.auth.exceptions import DefaultCredentialsError
        from google.auth.transport.requests import Request
    except ImportError:
        raise ReplyError(f"{_NO_KEY} install anyio-events[vertex] to use Google Cloud credentials", "auth") from None
    headers: dict[str, str] = {}
    try:
        with _refresh_lock:
            credentials, project = _load(variable("GOOGLE_APPLICATION_CREDENTIALS"))
            if not credentials.valid:
                credentials.refresh(Request())
            credentials.apply(headers)
    except DefaultCredentialsError as error:
        raise ReplyError(f"{_NO_KEY} run `gcloud auth application-default login`. {error}", "auth") from error
    except Exception as error:
        raise ReplyError(f"google-auth couldn't get a token: {type(error).__name__}: {error}", "auth") from error
    return {name.lower(): value for name, value in headers.items()}, project or ""


@functools.lru_cache(maxsize=1)
def _load(credentials_file: str) -> Any:
    """The argument only makes another file load anew: google-auth reads the variable itself."""
    import google.auth

    return google.auth.default(scopes=[_SCOPE])
