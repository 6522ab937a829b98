"""Names the mistakes in an address or a key that servers answer with a bare 404 or 401."""

import re

from ..llm import ReplyError, safe_url
from ._providers import Outgoing

_QUOTES = "\"'`\u2018\u2019\u201c\u201d"


def check_address(base_url: str) -> None:
    """Refuse an address that would send the request, and its password, somewhere that the caller didn't mean."""
    if re.search(r"\s", base_url):
        raise ReplyError("base_url holds a space or a newline; remove it, or write a space as %20", "invalid_request")
    # A colon and a later "@" enclose a password, unless the colon starts a port that a path follows.
    if "@" in base_url and re.match(r"[^/]*//[^/?#:\[]*:(?!\d+/)[^/?#]*[/?#].*@", base_url):
        text = "the password in base_url holds '/', '?' or '#'; write these as %2F, %3F and %23"
        raise ReplyError(text, "invalid_request")


def about_the_key(status: int, outgoing: Outgoing) -> str:
    """What to add to the message of a request that was refused with ``status``. It may be empty."""
    key = outgoing.key or outgoing.headers.get("authorization", "").removeprefix("Bearer ")
    if key and status in (400, 401, 403) and (key[0] in _QUOTES or key[-1] in _QUOTES):
        return " (the key is in quotes; remove them from its variable, or from api_key=)"
    return ""


def about_the_path(outgoing: Outgoing, api: str) -> str:
    """What to add to the message of a 404 from an address that the caller gave."""
    base = re.sub("^[^/]*//[^/]*", "", safe_url(outgoing.base_url or "")).rstrip("/")
    own = outgoing.path.partition("?")[0]
    path = base + own
    # The longest end of the base that the wire's path starts with, such as "/v1" or "/chat/completions".
    ends = [base[slash.start() :] for slash in re.finditer("/", base)]
    if doubled := next((end for end in ends if f"{own}/".startswith(f"{end}/")), None):
        return f" (the path was {path}; remove {doubled} from the end of base_url)"
    if twice := re.search(r"(/v\d\w*)\1(/|$)", base):
        return f" (the path was {path}; base_url has {twice[1]} twice)"
    if not re.search(r"/v\d", path):
        return f" (the path was {path}; base_url may need /v1 at its end)"
    if version := re.search(r"(/v\d\w*)/.", base):
        return f" (the path was {path}; base_url may need to end at {version[1]})"
    return f" (the path was {path}; check the model's id, and that this server speaks {api}, or else give api=)"
