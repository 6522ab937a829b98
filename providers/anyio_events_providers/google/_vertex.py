"""Finds Vertex AI's address, and a token for a request that has no key."""

from __future__ import annotations

import functools
import os
import re
import threading
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import attrs
from anyio import to_thread

from anyio_events import ReplyError
from anyio_events.provider import Outgoing

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_LOCATION_IN_HOST = r"([a-z0-9-]+)-aiplatform\.googleapis\.com|aiplatform\.([a-z]+)\.rep\.googleapis\.com"
_NO_KEY = "no credentials for Vertex AI: set GOOGLE_CLOUD_API_KEY, pass api_key=, or"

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
    version, model, method = "/v1beta1" if route[1] else "", unquote(route[2]), route[3]
    location = _location(outgoing.base_url, model)
    project = _variable("GOOGLE_CLOUD_PROJECT") or _variable("GCLOUD_PROJECT")

    key, headers = outgoing.key, dict(outgoing.headers)
    if key is not None and key.startswith("ya29."):
        key, headers = None, {"authorization": f"Bearer {key}", **headers}
    has_api_key = key is not None or "x-goog-api-key" in headers
    if not has_api_key and "authorization" not in headers:
        found, found_project = await to_thread.run_sync(_default_credentials, abandon_on_cancel=True)
        headers, project = {**found, **headers}, project or found_project

    if model.startswith("projects/"):  # a tuned model's endpoint
        name = "/".join(quote(step, safe="") for step in model.split("/") if step.strip("."))
    elif project:
        name = f"projects/{quote(project, safe=':')}/locations/{location}/publishers/google/models/{route[2]}"
    elif has_api_key:
        name = f"publishers/google/models/{route[2]}"
    else:
        raise ReplyError("no project for Vertex AI: set GOOGLE_CLOUD_PROJECT", "auth")
    base_url = outgoing.base_url or f"https://{_host(location)}"
    return attrs.evolve(outgoing, base_url=base_url, path=f"{version}/{name}{method}", headers=headers, key=key)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _location(base_url: str | None, model: str) -> str:
    if in_host := re.fullmatch(_LOCATION_IN_HOST, urlsplit(base_url or "").hostname or ""):
        return in_host[1] or in_host[2]
    in_name = re.match(r"projects/[^/]+/locations/([^/]+)/", model)
    location = in_name[1] if in_name else _variable("GOOGLE_CLOUD_LOCATION") or "global"
    # It becomes part of the host that the token is sent to.
    if not re.fullmatch(r"[a-z][a-z0-9-]*", location):
        raise ReplyError(f"{location!r} is not a location such as us-central1: check GOOGLE_CLOUD_LOCATION", "auth")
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
            credentials, project = _load(_variable("GOOGLE_APPLICATION_CREDENTIALS"))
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
