"""The vendors, as data."""

from __future__ import annotations

from anyio_events.provider import Vendor

VENDORS = {
    vendor.name: vendor
    for vendor in [
        Vendor("anthropic", "anthropic-messages", "https://api.anthropic.com", ("ANTHROPIC_API_KEY",), True),
        Vendor("openai", "openai-responses", "https://api.openai.com/v1", ("OPENAI_API_KEY",), True),
        Vendor("llamacpp", "openai-completions", "http://localhost:8080/v1", ("LLAMA_API_KEY",)),
    ]
}
