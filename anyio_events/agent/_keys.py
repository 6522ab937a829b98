"""Keeps each key with the vendor that it was given for, while an agent's model changes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from ..client import ApiKey, SimpleSettings, check_settings
from ..llm import Model

_SECRET_SETTINGS = ("api_key", "headers")


class Keyring:
    def __init__(self, by_vendor: Mapping[str, ApiKey]) -> None:
        for key in by_vendor.values():
            check_settings({"api_key": key}, SimpleSettings)
        self._by_vendor = dict(by_vendor)
        self._by_address: dict[tuple[str, ...], dict[str, Any]] = {}

    def keep(self, model: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Keep the secrets among ``settings`` for ``model``'s address, and return the other settings."""
        rest = dict(settings)
        secrets = {name: rest.pop(name) for name in _SECRET_SETTINGS if name in rest}
        self._by_address.setdefault(_address(model), {}).update(secrets)
        return rest

    def add_to(self, model: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
        """``settings``, which win, with the secrets that belong to ``model``."""
        kept = self._by_address.get(_address(model), {})
        keys = settings.get("api_key"), kept.get("api_key"), self._by_vendor.get(model.provider)
        return {
            **settings,
            "api_key": next((key for key in keys if key is not None), None),
            "headers": {**(kept.get("headers") or {}), **(settings.get("headers") or {})},
        }


def _address(model: Model) -> tuple[str, ...]:
    # A gateway and the vendor behind it share a name, but not their keys.
    return model.provider, *urlsplit(model.base_url or "")[:2]
