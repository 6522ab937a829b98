"""What importing does, and what is public."""

import importlib
import inspect
import subprocess
import sys

import pytest

from .import_rules import find_faults

PUBLIC = ["anyio_events", "anyio_events.provider", "anyio_events.agent", "anyio_events.harness", "anyio_events.testing"]


def test_importing_loads_no_provider_and_nothing_heavy():
    script = f"import sys, {', '.join(PUBLIC)}, anyio_events.asgi, anyio_events.sync; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    unwanted = {
        "anyio_events_providers",
        "pydantic",
        "jsonschema",
        "yaml",
        "botocore",
        "hypothesis",
        "starlette",
        "mcp",
        "sqlalchemy",
        "coredis",
        "opentelemetry",
    }
    assert "anyio_events.asgi" in loaded
    assert unwanted.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("module", "line", "fault"),
    [
        ("anyio_events.llm._a", "from ..core import Shown", None),
        ("anyio_events.llm._a", "from ..core import Hidden", "doesn't export it"),
        ("anyio_events.llm._a", "from ..core._b import Shown", "doesn't export it"),
        ("anyio_events.llm._a", "import trio", "imports trio"),
        ("anyio_events.llm._a", "token.native_token", "token"),
        ("anyio_events.core._b", "def late(): from . import Shown", "circle"),
        ("anyio_events_providers.a", "from anyio_events.core import Shown", "isn't for providers"),
    ],
)
def test_the_import_rules_find_each_fault(module, line, fault):
    core = "from ._b import Hidden, Shown; __all__ = ['Shown']"
    found = list(find_faults({"anyio_events.core.__init__": core, "anyio_events.core._b": "", module: line}))
    assert [fault in each for each in found] == ([True] if fault else [])


@pytest.mark.parametrize("wire", ["Anthropic", "Bedrock", "Google", "OpenAIChat", "OpenAIResponses"])
def test_each_wires_options_can_be_imported_from_the_top(wire):
    assert getattr(importlib.import_module("anyio_events"), f"{wire}Options").__name__ == f"{wire}Options"


@pytest.mark.parametrize("name", [*PUBLIC, "anyio_events.asgi", "anyio_events.runs", "anyio_events.sync"])
def test_every_public_signature_can_be_inspected(name):
    """``inspect.signature`` evaluates annotations, so it raises for a name that only type checkers import."""
    module = importlib.import_module(name)
    for public in (getattr(module, each) for each in module.__all__):
        for member in vars(public).values() if inspect.isclass(public) else [public]:
            if inspect.isfunction(function := getattr(member, "__func__", member)):
                inspect.signature(function)
