"""Gives a request to Bedrock its address, and signs it if it has no key."""

import functools
import os
import re
import threading
from collections.abc import Callable
from typing import Any

import attrs

from anyio_events import ReplyError
from anyio_events.provider import Outgoing, run_blocking

from ._address import configured_endpoint, find_region, read_profile, regional_endpoint

_NO_KEY = "no credentials for Amazon Bedrock: set AWS_BEARER_TOKEN_BEDROCK, pass api_key=, or"

# botocore's sessions aren't thread-safe.
_session_lock = threading.Lock()


async def authorize(outgoing: Outgoing) -> Outgoing:
    """Complete a request to Amazon Bedrock. It suits ``Vendor.authorize``.

    The address is the base URL, or else the endpoint that the environment or the AWS profile names, or else the
    region's own. The region is that of the base URL if it is AWS's, or else that of the model's ARN, ``AWS_REGION``,
    ``AWS_DEFAULT_REGION``, or the AWS profile. A request with no key is signed with the credentials that botocore
    finds, in a worker thread. Cancelling doesn't wait for that thread.

    Raises:
        ReplyError: There are no credentials, or there is no region.
    """
    has_key = outgoing.key is not None or "authorization" in outgoing.headers
    if has_key and outgoing.base_url:
        return outgoing
    profile = await read_profile()
    credentials = None if has_key else await _in_thread(_credentials)
    outgoing = attrs.evolve(outgoing, base_url=outgoing.base_url or configured_endpoint(profile))
    if has_key and outgoing.base_url:
        return outgoing
    region = find_region(outgoing, profile)
    outgoing = attrs.evolve(outgoing, base_url=outgoing.base_url or regional_endpoint(region, profile))
    return outgoing if has_key else await _in_thread(functools.partial(_signed, outgoing, credentials, region))


async def _in_thread[T](function: Callable[[], T]) -> T:
    try:
        return await run_blocking(function)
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


def _signed(outgoing: Outgoing, credentials: Any, region: str) -> Outgoing:
    import hashlib

    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    # Only what must be signed, since a proxy may rewrite the rest.
    headers = {name: value for name, value in outgoing.headers.items() if re.match("content-type$|host$|x-amz", name)}
    digest = hashlib.sha256()
    for part in outgoing.parts:  # Joining them would copy each file of the history.
        digest.update(part)
    request = AWSRequest("POST", outgoing.url, headers)
    signer = SigV4Auth(credentials, "bedrock", region)
    signer.payload = lambda request: digest.hexdigest()
    signer.add_auth(request)
    signed = {name.lower(): value for name, value in request.headers.items()}
    return attrs.evolve(outgoing, headers={**outgoing.headers, **signed})
