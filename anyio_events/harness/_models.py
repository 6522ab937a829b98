"""What a session may remember of a model, and what a file may be trusted to choose."""

from collections.abc import Mapping
from typing import Any

import attrs

from ..client import HttpModel, InProcessModel, find_vendor, get_model, has_own_address
from ..llm import Model, safe_url
from .session import StoredModel


def to_stored(model: Model) -> StoredModel:
    if isinstance(model, InProcessModel | HttpModel) or not model.id or find_vendor(model.provider) is None:
        return StoredModel(model.provider, model.id, custom=True)
    usual = get_model(f"{model.provider}/{model.id}")
    return StoredModel(model.provider, model.id, model.api != usual.api or has_own_address(model))


def resume(stored: StoredModel | None, options: Mapping[str, Any]) -> Model:
    """The model to go on with when the caller names none: only ever a known vendor, at its own address."""
    if stored is None:
        raise ValueError("this session has no model yet; name one")
    name = f"{stored.provider}/{stored.id}"
    if stored.custom:
        raise ValueError(
            f"this session used {name!r} inside another model, or at an address of its own, and neither is stored; "
            "name the model"
        )
    if options.get("api_key") or options.get("headers"):
        raise ValueError(
            "a session's file may not choose who gets api_key= or headers=; name the model, or pass api_keys= by vendor"
        )
    return get_model(name)


def without_credentials(model: Model) -> Model:
    url = model.base_url and safe_url(model.base_url)
    return model if url == model.base_url else attrs.evolve(model, base_url=url)
