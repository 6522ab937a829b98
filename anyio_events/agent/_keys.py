"""Keeps each key with the vendor that it was given for, while an agent's model changes."""

from collections.abc import Mapping
from typing import Any

from ..client import ApiKey, address_of
from ..llm import Model

_FOR_ONE_ADDRESS = ["api_key", "headers"]


class Keyring:
    def __init__(self) -> None:
        self._by_vendor: dict[str, ApiKey] = {}
        self._by_address: dict[tuple[str, str], dict[str, Any]] = {}

    def keep(self, model: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Keep the secrets among ``settings``, those of one address for ``model``'s, and return the other settings."""
        rest = dict(settings)
        if "api_keys" in rest:
            self._by_vendor = dict(rest.pop("api_keys") or {})
        if secrets := {name: rest.pop(name) for name in _FOR_ONE_ADDRESS if name in rest}:
            self._by_address.setdefault(address_of(model), {}).update(secrets)
        return rest

    def add_to(self, model: Model, settings: Mapping[str, Any]) -> dict[str, Any]:
        """``settings``, which win, with the secrets that belong to ``model``."""
        kept = self._by_address.get(address_of(model), {}) if self._by_address else {}
        key = settings.get("api_key")
        return {
            **settings,
            "api_key": kept.get("api_key") if key is None else key,
            "api_keys": {**self._by_vendor, **(settings.get("api_keys") or {})} or None,
            "headers": {**(kept.get("headers") or {}), **(settings.get("headers") or {})} or None,
        }
