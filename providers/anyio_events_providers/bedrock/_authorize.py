"""Finds Bedrock's address, and signs a request that has no key."""

from __future__ import annotations

import functools
import os
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import attrs

from anyio_events import ReplyError
from anyio_events.provider import Outgoing, run_blocking

from .._addresses import variable

T = TypeVar("T")

_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-[0-9]{1,2}"
_REGION_IN_HOST = rf"(?:^|\.)bedrock-runtime(?:-fips)?\.({_REGION})\.(?:(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws)$"
_REGION_IN_ARN = rf"^/model/arn:[a-z-]+:[a-z]+:({_REGION}):"
# The domains, usual and dual-stack, of the regions that aren't under AWS's own, by the start of their names.
_DOMAINS = {
    "cn": ("amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    "eusc": ("amazonaws.eu", "api.amazonwebservices.eu"),
}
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
    credentials = None if has_key else await _in_thread(_credentials)
    # Importing botocore takes longer than all the rest of a start, so a key with no profile does without it.
    has_profile = variable("AWS_PROFILE", "AWS_DEFAULT_PROFILE") or os.path.exists(
        os.path.expanduser(variable("AWS_CONFIG_FILE") or "~/.aws/config")
    )
    profile = await _in_thread(_profile) if has_profile or not has_key else {}
    outgoing = attrs.evolve(outgoing, base_url=outgoing.base_url or _configured_endpoint(profile))
    if has_key and outgoing.base_url:
        return outgoing
    region = _region(outgoing, profile)
    outgoing = attrs.evolve(outgoing, base_url=outgoing.base_url or _regional_endpoint(region, profile))
    return outgoing if has_key else await _in_thread(functools.partial(_signed, outgoing, credentials, region))


def _is_on(setting: str, profile: Mapping[str, str]) -> bool:
    return (variable(f"AWS_{setting.upper()}") or profile.get(setting, "")).lower() == "true"


def _configured_endpoint(profile: Mapping[str, str]) -> str | None:
    endpoint = variable("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL") or profile.get("endpoint_url")
    if not endpoint or _is_on("ignore_configured_endpoint_urls", profile):
        # Anthropic's SDK for Bedrock reads this one, and takes its key from the same variable as we do.
        endpoint = variable("ANTHROPIC_BEDROCK_BASE_URL")
    if endpoint and not endpoint.lower().startswith(("http://", "https://")):
        raise ReplyError("the endpoint for Amazon Bedrock must start with http:// or https://", "invalid_request")
    return endpoint or None


def _regional_endpoint(region: str, profile: Mapping[str, str]) -> str:
    service = "bedrock-runtime-fips" if _is_on("use_fips_endpoint", profile) else "bedrock-runtime"
    usual, dual_stack = _DOMAINS.get(region.partition("-")[0], ("amazonaws.com", "api.aws"))
    return f"https://{service}.{region}.{dual_stack if _is_on('use_dualstack_endpoint', profile) else usual}"


def _region(outgoing: Outgoing, profile: Mapping[str, str]) -> str:
    host = urlsplit(outgoing.base_url or "").hostname or ""
    found = re.search(_REGION_IN_HOST, host) or re.search(_REGION_IN_ARN, unquote(outgoing.path))
    region = found[1] if found else variable("AWS_REGION", "AWS_DEFAULT_REGION") or profile.get("region")
    if not region:
        raise ReplyError("no region for Amazon Bedrock: set AWS_REGION, or a region in the AWS profile", "auth")
    if not re.fullmatch(_REGION, region):
        raise ReplyError(f"{region!r} is not an AWS region such as us-east-1: check AWS_REGION", "auth")
    return region


async def _in_thread(function: Callable[[], T]) -> T:
    try:
        return await run_blocking(function)
    except ReplyError:
        raise
    except Exception as error:
        raise ReplyError(
            f"botocore couldn't read the AWS profile or credentials: {type(error).__name__}: {error}", "auth"
        ) from error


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


def _profile() -> Mapping[str, str]:
    """The settings of the AWS profile, with those that it has for Bedrock alone on top. Empty without botocore."""
    with _session_lock:
        session = _session()
        if session is None:
            return {}
        profile = session.get_scoped_config()
        services = session.full_config.get("services", {}).get(profile.get("services"), {})
        return {**profile, **services.get("bedrock_runtime", {})}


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
