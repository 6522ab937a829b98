"""What importing does, and what is public."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PUBLIC = ["anyio_events", "anyio_events.provider", "anyio_events.agent", "anyio_events.harness", "anyio_events.testing"]


def test_importing_loads_no_provider_and_nothing_heavy():
    script = f"import sys, {', '.join(PUBLIC)}, anyio_events.asgi; print(*sys.modules)"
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
    }
    assert "anyio_events.asgi" in loaded
    assert unwanted.isdisjoint(loaded)


def test_providers_use_only_public_names():
    imports = [
        (node.module, name.name)
        for file in (ROOT / "providers" / "anyio_events_providers").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "anyio_events"
        for name in node.names
    ]
    assert imports
    for module, name in imports:
        assert module in PUBLIC[:2]
        assert name in importlib.import_module(module).__all__


@pytest.mark.parametrize("wire", ["Anthropic", "Bedrock", "Google", "OpenAIChat", "OpenAIResponses"])
def test_each_wires_options_can_be_imported_from_the_top(wire):
    assert getattr(importlib.import_module("anyio_events"), f"{wire}Options").__name__ == f"{wire}Options"
