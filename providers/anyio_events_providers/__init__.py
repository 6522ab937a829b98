"""The wires, vendors and model catalogue that ship with anyio-events. They use only its public names."""

from collections.abc import Mapping
from importlib import import_module

from anyio_events.provider import Vendor, Wire

__all__ = ["WIRES", "load_vendors", "load_wire"]

#: The subpackage that speaks each API.
WIRES: Mapping[str, str] = {
    "anthropic-messages": "anthropic",
    "openai-completions": "openai_chat",
    "openai-responses": "openai_responses",
    "google-generative-ai": "google",
    "bedrock-converse-stream": "bedrock",
}


def load_wire(api: str) -> Wire | None:
    """Import the wire named ``api``, if it is one of ours."""
    return import_module(f".{WIRES[api]}", __name__).WIRE if api in WIRES else None


def load_vendors() -> Mapping[str, Vendor]:
    """Our vendors, by name."""
    from ._vendors import VENDORS

    return VENDORS
