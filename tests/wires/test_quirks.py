"""The manual lists every wire's quirks, with their defaults and their choices."""

import json
import re
from importlib import import_module
from pathlib import Path

import msgspec
import pytest

from anyio_events_providers import WIRES

PAGE = (Path(__file__).parents[2] / "docs" / "quirks.md").read_text(encoding="utf-8")


def documented(api):
    """The default and the meaning of each quirk, from the sections that say that they apply to ``api``."""
    sections = [each for each in PAGE.split("\n## ") if re.search(rf"These apply to [^.]*`{api}`", each)]
    rows = [row for each in sections for row in re.findall(r"(?m)^\| `(\w+)` \| (.+?) \| (.+) \|$", each)]
    return {name: (default, meaning) for name, default, meaning in rows}


def shown(value):
    return f"`{json.dumps(value) if isinstance(value, str) else value}`"


def choices(kind):
    return [value for each in getattr(kind, "types", [kind]) for value in getattr(each, "values", ())]


@pytest.mark.parametrize("api", WIRES)
def test_the_manual_is_complete(api):
    quirks = import_module(f"anyio_events_providers.{WIRES[api]}._quirks").Quirks
    fields, rows = msgspec.inspect.type_info(quirks).fields, documented(api)
    assert rows.keys() == {field.name for field in fields}
    for field in fields:
        defaults, meaning = rows[field.name]
        assert defaults.split(", ")[-1 if api == "openai-responses" else 0] == shown(getattr(quirks(), field.name))
        assert all(shown(choice) in defaults + meaning for choice in choices(field.type)), field.name
