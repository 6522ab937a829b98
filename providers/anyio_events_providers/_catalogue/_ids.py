"""The one rule by which an id that the catalogue lacks is traced to a model that it lists.

1. An id may *wrap* that of another model: a fine-tune, an ARN or a resource's name does. Unwrap it.
2. If that isn't listed either, take the listed id that has the same *stem*: the id without its date, its region and
   its routing. Versions stay, so ``gpt-5.9`` is never taken for ``gpt-5``.
"""

from __future__ import annotations

import re
from collections.abc import Collection

_WRAPPERS = (
    r"ft:([^:]+):.*",  # a fine-tune at OpenAI or Mistral
    r"(.+)\.ft-.*",  # one on Azure
    r"arn:.*:(?:foundation-model|inference-profile|custom-model)/([^/]+?)(?::\d+k)?(?:/.*)?",
    r"(?:(?:projects/.+/)?publishers/[^/]+/)?models/([^/]+)",  # Google's long names
)
# GovCloud's prefix isn't among these, since its models take fewer fields.
_REGION = r"^(?:global|us|eu|apac|au|ca|in|jp)\."
_DATE = r"[-@]20\d\d-?[01]\d-?[0-3]\d(?=-v\d|$)|(?:-preview)?-[01]\d-(?:[0-3]|20\d)\d$|[-@]00\d$|@default$"
_ROUTING = r":(?:nitro|floor|exacto|online)$"  # OpenRouter's


def listed_id(model_id: str, listed: Collection[str]) -> str | None:
    """The id in ``listed`` whose limits, prices and quirks hold for ``model_id``, if there is one."""
    base = _unwrapped(model_id)
    if base in listed:
        return base
    stem = _stem(base)
    alike = [each for each in listed if stem[:8] in each and _stem(each) == stem]
    # Bedrock's global profiles cost less than its regional ones. The shortest id is the one without a date.
    region = "global." if base.startswith("global.") else "us."
    return min(alike, key=lambda each: (not each.startswith(region), len(each), each), default=None)


def _unwrapped(model_id: str) -> str:
    for wrapper in _WRAPPERS:
        if found := re.fullmatch(wrapper, model_id):
            on_govcloud = model_id.startswith("arn:aws-us-gov:")
            return f"us-gov.{found[1].removeprefix('us-gov.')}" if on_govcloud else found[1]
    return model_id


def _stem(model_id: str) -> str:
    return re.sub(f"{_REGION}|{_DATE}", "", re.sub(_ROUTING, "", model_id))
