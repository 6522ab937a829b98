"""Finds Bedrock's address, and signs a request that has no key."""

from __future__ import annotations

import functools
import os
import re
import threading
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import attrs
from anyio import to_thread

from anyio_events import ReplyError
from anyio_events.provider import Outgoing

T = TypeVar("T")

_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-[0-9]{1,2}"
_REGION_IN_HOST = rf"(?:^|\.)bedrock-runtime(?:-fips)?\.({_REGION})\.(?:(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws)$"
_REGION_IN_ARN = rf"^/model/arn:[a-z-]+:[a-z]+:({_REGION}):"
_NO_KEY = "no credentials for Amazon Bedrock: set AWS_BEARER_TOKEN_BEDROCK, pass api_key=, or"

# botocore's sessions aren't thread-safe.
_session_lock = threading.Lock()


async def authorize(outgoing: Outgoing) -> Outgoing:
    """Complete a request to Amazon Bedrock. It suits ``Vendor.authorize``.

    The region is that of the base URL if it is AWS's, or else that of the model's ARN, ``AWS_REGION``,
    ``AWS_DEFAULT_REGION``, or the AWS profile. A request with no key is signed with the credentials that botocore
    finds, in a worker thread. Cancelling doesn't wait for that thread.

    Raises:
        ReplyError: There are no credentials, or there is no region.
    """
    has_key = outgoing.key is not None or "authorization" in outgoing.headers
    if has_key and outgoing.base_url:
        return outgoing
    credentials = None if has_key else await _in_thread(_credentials)
    region = _stated_region(outgoing) or await _in_thread(_profile_region)
    if not region:
        raise ReplyError("no region for Amazon Bedrock: set AWS_REGION, or a region in the AWS profile", "auth")
    if not re.fullmatch(_REGION, region):
        raise ReplyError(f"{region!r} is not an AWS region such as us-east-1: check AWS_REGION", "auth")
    domain = "amazonaws.com.cn" if region.startswith("cn-") else "amazonaws.com"
    outgoing = attrs.evolve(outgoing, base_url=outgoing.base_url or f"https://bedrock-runtime.{region}.{domain}")
    return outgoing if has_key else await _in_thread(functools.partial(_signed, outgoing, credentials, region))


def _stated_region(outgoing: Outgoing) -> str | None:
    host = urlsplit(outgoing.base_url or "").hostname or ""
    found = re.search(_REGION_IN_HOST, host) or re.search(_REGION_IN_ARN, unquote(outgoing.path))
    return found[1] if found else (os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION", "")).strip()


async def _in_thread(function: Callable[[], T]) -> T:
    try:
        return await to_thread.run_sync(function, abandon_on_cancel=True)
    except ReplyError:
        raise
    except Exception as error:
        raise ReplyError(f"botocore couldn't get AWS credentials: {type(error).__name__}: {error}", "auth") from error


def _session() -> Any:
    """botocore's session, or None without botocore. It keeps its credentials, and renews those that expire."""
    return _session_for(frozenset(item for item in os.environ.items() if item[0].startswith("AWS_")))


@functools.lru_cache(maxsize=1)
def _session_for(environment: frozenset[tuple[str, str]]) -> Any:
    try:
        from botocore.session import Session
    except ImportError:
        return None
    return Session()


def _credentials() -> Any:
    with _session_lock:
        session = _session()
        if session is None:
            raise ReplyError(f"{_NO_KEY} install anyio-events[bedrock] to sign with AWS credentials", "auth")
        credentials = session.get_credentials()
    if credentials is None:
        raise ReplyError(f"{_NO_KEY} set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "auth")
    return credentials.get_frozen_credentials()


def _profile_region() -> str | None:
    with _session_lock:
        session = _session()
        return None if session is None else session.get_config_variable("region")


def _signed(outgoing: Outgoing, credentials: Any, region: str) -> Outgoing:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    # Only what must be signed, since a proxy may rewrite the rest.
    headers = {name: value for name, value in outgoing.headers.items() if re.match("content-type$|host$|x-amz", name)}
    request = AWSRequest("POST", outgoing.url, headers, outgoing.body)
    SigV4Auth(credentials, "bedrock", region).add_auth(request)
    signed = {name.lower(): value for name, value in request.headers.items()}
    return attrs.evolve(outgoing, headers={**outgoing.headers, **signed})
