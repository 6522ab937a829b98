"""Finds Bedrock's address and region, from the environment and the AWS profile."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import unquote, urlsplit

from anyio_events import ReplyError
from anyio_events.provider import Outgoing, run_blocking

from .._addresses import variable

_Sections = dict[str, dict[str, str]]

_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-[0-9]{1,2}"
_REGION_IN_HOST = rf"(?:^|\.)bedrock-runtime(?:-fips)?\.({_REGION})\.(?:(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws)$"
_REGION_IN_ARN = rf"^/model/arn:[a-z-]+:[a-z]+:({_REGION}):"
# The domains, usual and dual-stack, of the regions that aren't under AWS's own, by the start of their names.
_DOMAINS = {
    "cn": ("amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    "eusc": ("amazonaws.eu", "api.amazonwebservices.eu"),
}


async def read_profile() -> Mapping[str, str]:
    """The settings of the AWS profile, with those that it has for Bedrock alone on top.

    This doesn't need botocore, which a program with a key may lack. Its profile may still name the key's gateway.
    """
    name = variable("AWS_DEFAULT_PROFILE", "AWS_PROFILE")
    config = os.path.expanduser(variable("AWS_CONFIG_FILE") or "~/.aws/config")
    credentials = os.path.expanduser(variable("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials")
    if not (name or os.path.exists(config) or os.path.exists(credentials)):
        return {}
    return await run_blocking(lambda: _profile(name or "default", _sections(config), _sections(credentials)))


def _profile(name: str, config: _Sections, credentials: _Sections) -> Mapping[str, str]:
    bare = config.get(name) if name == "default" else None
    found = [each for each in (bare, config.get(f"profile {name}"), credentials.get(name)) if each is not None]
    if not found and name != "default":
        raise ReplyError(f"there is no AWS profile named {name!r}: check AWS_PROFILE", "auth")
    profile = {setting: value for section in found for setting, value in section.items()}
    # A service's own settings are indented lines, which make up one value.
    for line in config.get(f"services {profile.get('services')}", {}).get("bedrock_runtime", "").splitlines():
        setting, _, value = line.partition("=")
        profile[setting.strip()] = value.strip()
    return profile


def _sections(path: str) -> _Sections:
    try:
        status = os.stat(path)
    except OSError:
        return {}
    return _parsed(path, (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=2)
def _parsed(path: str, version: tuple[int, int]) -> _Sections:
    """``version`` only makes a file that has changed be read again."""
    import configparser

    parser = configparser.RawConfigParser()
    try:
        parser.read(path, encoding="utf-8-sig")
    except (configparser.Error, ValueError) as error:
        # Its message would quote the line, which may hold a secret.
        raise ReplyError(f"{path} can't be read as an AWS settings file ({type(error).__name__})", "auth") from None
    return {" ".join(title.replace('"', "").split()): dict(parser[title]) for title in parser.sections()}


def _is_on(setting: str, profile: Mapping[str, str]) -> bool:
    return (variable(f"AWS_{setting.upper()}") or profile.get(setting, "")).lower() == "true"


def configured_endpoint(profile: Mapping[str, str]) -> str | None:
    endpoint = variable("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL") or profile.get("endpoint_url")
    if not endpoint or _is_on("ignore_configured_endpoint_urls", profile):
        # Anthropic's SDK for Bedrock reads this one, and takes its key from the same variable as we do.
        endpoint = variable("ANTHROPIC_BEDROCK_BASE_URL")
    if endpoint and not endpoint.lower().startswith(("http://", "https://")):
        raise ReplyError("the endpoint for Amazon Bedrock must start with http:// or https://", "invalid_request")
    return endpoint or None


def regional_endpoint(region: str, profile: Mapping[str, str]) -> str:
    service = "bedrock-runtime-fips" if _is_on("use_fips_endpoint", profile) else "bedrock-runtime"
    usual, dual_stack = _DOMAINS.get(region.partition("-")[0], ("amazonaws.com", "api.aws"))
    return f"https://{service}.{region}.{dual_stack if _is_on('use_dualstack_endpoint', profile) else usual}"


def find_region(outgoing: Outgoing, profile: Mapping[str, str]) -> str:
    host = urlsplit(outgoing.base_url or "").hostname or ""
    found = re.search(_REGION_IN_HOST, host) or re.search(_REGION_IN_ARN, unquote(outgoing.path))
    region = found[1] if found else variable("AWS_REGION", "AWS_DEFAULT_REGION") or profile.get("region")
    if not region:
        raise ReplyError("no region for Amazon Bedrock: set AWS_REGION, or a region in the AWS profile", "auth")
    if not re.fullmatch(_REGION, region):
        raise ReplyError(f"{region!r} is not an AWS region such as us-east-1: check AWS_REGION", "auth")
    return region
