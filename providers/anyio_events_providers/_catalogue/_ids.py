"""The one rule by which an id that the catalogue lacks is traced to a model that it lists.

1. An id may *wrap* that of another model: a fine-tune, an ARN or a resource's name does. Unwrap it, and drop
   any suffix that only routes the request.
2. If that isn't listed either, take the listed id that has the same *stem*: the id without its date, its region or
   an alias's ending. Versions stay, so ``gpt-5.9`` is never taken for ``gpt-5``. Nor is one dated snapshot taken for
   another, since their prices and limits may differ.

A Claude that is newer than the catalogue has no such entry. It is only asked in the way that the newest listed one is.
"""

import re
from collections.abc import Collection

_WRAPPERS = (
    r"ft:([^:]+):.*",  # a fine-tune at OpenAI or Mistral
    r"(.+)\.ft-.*",  # one on Azure
    r"arn:.*:(?:foundation-model|inference-profile|custom-model)/([^/]+)(?:/.*)?",
    r"(?:(?:projects/.+/)?publishers/[^/]+/)?models/([^/]+)",  # Google's long names
)
# GovCloud's prefix isn't among these, since its models take fewer fields.
_REGION = r"^(?:global|us|eu|apac|au|ca|in|jp)\."
_DATE = r"[-@]20\d\d-?[01]\d-?[0-3]\d(?=-v\d|$)|(?:-preview)?-[01]\d-(?:[0-3]|20\d)\d$|[-@]00\d$"
_ALIAS = r"@default$|(?<=-4)-0$|(?<=\d-sonnet)-latest$|(?<=\d-haiku)-latest$"  # Anthropic's, for its older models
_ROUTING = r"(?::(?:nitro|floor|exacto|online|\d+k)){1,3}$"  # OpenRouter's, and the size of a model on Bedrock
_CLAUDE_VERSION = r"(?:^|anthropic[./])claude-[a-z]+-(\d\d?)(?:[.-](\d\d?))?(?!\d)"


def listed_id(model_id: str, listed: Collection[str]) -> str | None:
    """The id in ``listed`` whose limits, prices and quirks hold for ``model_id``, if there is one."""
    base = re.sub(_ROUTING, "", _unwrapped(model_id))
    if base in listed:
        return base
    stem = _stem(base)
    alike = [each for each in listed if stem[:8] in each and _stem(each) == stem]
    # A listed id with no date stands for all snapshots. One with a date does only if we know of no other date.
    dates = {_date(each) for each in (base, *alike)} - {""}
    alike = [each for each in alike if len(dates) < 2 or _date(each) in ("", _date(base))]
    # Bedrock's global profiles cost less than its regional ones. The shortest id is the one without a date.
    region = "global." if base.startswith("global.") else "us."
    return min(alike, key=lambda each: (not each.startswith(region), len(each), each), default=None)


def newest_claude(model_id: str, listed: Collection[str]) -> str | None:
    """For a Claude from 5.1 on, the newest Opus in ``listed``, or the newest Fable for a Fable."""
    base = _unwrapped(model_id)
    if _claude_version(base) < (5, 1):
        return None
    on_govcloud = base.startswith("us-gov.")
    family = "claude-fable-" if "claude-fable-" in base else "claude-opus-"
    kin = [each for each in listed if family in each and each.startswith("us-gov.") == on_govcloud]
    return max(kin, key=_claude_version, default=None)


def _claude_version(model_id: str) -> tuple[int, int]:
    found = re.search(_CLAUDE_VERSION, model_id)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def _unwrapped(model_id: str) -> str:
    for wrapper in _WRAPPERS:
        if found := re.fullmatch(wrapper, model_id):
            on_govcloud = model_id.startswith("arn:aws-us-gov:")
            return f"us-gov.{found[1].removeprefix('us-gov.')}" if on_govcloud else found[1]
    return model_id


def _stem(model_id: str) -> str:
    return re.sub(f"{_REGION}|{_DATE}|{_ALIAS}", "", model_id)


def _date(model_id: str) -> str:
    """The digits of its date, if it has one."""
    found = re.search(_DATE, model_id)
    return re.sub(r"\D", "", found[0]) if found else ""
